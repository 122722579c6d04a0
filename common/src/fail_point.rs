//! Named points at which a drill can stop a process or fail an action, to see the cluster recover.
//!
//! `THALWEG_FAIL_POINTS` lists the armed points, separated by commas. Each fires once.

use std::sync::{LazyLock, Mutex};

static ARMED: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    let names = std::env::var("THALWEG_FAIL_POINTS").unwrap_or_default();
    Mutex::new(names.split(',').map(str::to_owned).collect())
});

/// Whether the point is armed and has not fired yet. If so it fires, and says so on stderr.
pub fn fires(name: &str) -> bool {
    let fired = ARMED.lock().is_ok_and(|mut armed| armed.extract_if(.., |point| point == name).count() > 0);
    if fired {
        eprintln!("reached fail point {name}");
    }
    fired
}

/// Whether the point is armed. For a fault that lasts, and so never fires.
pub fn is_set(name: &str) -> bool {
    ARMED.lock().is_ok_and(|armed| armed.iter().any(|point| point == name))
}

/// Stops the calling thread for good if the point fires.
pub fn hang(name: &str) {
    if fires(name) {
        loop {
            std::thread::park();
        }
    }
}
