//! What a daemon tells systemd. Without `NOTIFY_SOCKET` none of it has any effect.

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use thalweg_common::{Error, ErrorKind};
use thalweg_web::Vitals;

use crate::output;

/// `EX_CONFIG`, which the units' `RestartPreventExitStatus` names.
const NEEDS_A_PERSON: u8 = 78;
const STATUS_INTERVAL: Duration = Duration::from_secs(1);

fn is_supervised() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "cannot notify the service manager");
    }
}

/// Says that the daemon has started, and then keeps its status fresh and the watchdog fed for as long as it is alive.
///
/// It does not wait for a leader, or starting a cluster's hosts one by one would hang at the first.
pub async fn supervise(vitals: Arc<dyn Vitals>) -> Infallible {
    if !is_supervised() {
        return std::future::pending().await;
    }
    let watchdog = sd_notify::watchdog_enabled();
    let (pause, mut shown) = (watchdog.map_or(STATUS_INTERVAL, |limit| STATUS_INTERVAL.min(limit / 3)), String::new());
    notify(&[NotifyState::Ready]);
    loop {
        let (Ok(status) | Err(status)) = vitals.readiness();
        if status != shown {
            notify(&[NotifyState::Status(&output::printable(&status))]);
            shown = status;
        }
        if watchdog.is_some() && vitals.is_alive().await {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(pause).await;
    }
}

/// Says that the daemon is stopping, and may take this long.
pub fn stopping(status: &str, longest: Duration) {
    let micros = u32::try_from(longest.as_micros()).unwrap_or(u32::MAX);
    notify(&[NotifyState::Stopping, NotifyState::Status(status), NotifyState::ExtendTimeoutUsec(micros)]);
}

/// Tells of the error that ends the daemon. One that another start would only repeat gets a status of its own.
pub fn exit_code(error: &Error) -> ExitCode {
    notify(&[NotifyState::Status(&output::printable(error.message()))]);
    match error.kind() {
        ErrorKind::User | ErrorKind::Corrupt if is_supervised() => NEEDS_A_PERSON.into(),
        _ => ExitCode::FAILURE,
    }
}
