//! What only Thalweg's own programs link: an allocator, and RocksDB. A user's program goes without both.

use std::process::ExitCode;

/// Batches are allocated on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default freed memory is kept for seconds, in which a task that spills state frees several times its budget.
const PURGE_DELAY_MS: std::ffi::c_long = 25;

fn tune_allocator() {
    thalweg_taskmanager::postpone_huge_pages();
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    }
}

/// Runs the `thalweg` command.
pub fn client_main() -> ExitCode {
    tune_allocator();
    thalweg_cli::client_main(thalweg_rocks::open)
}

/// Runs the JobManager daemon until it is told to stop.
pub fn jobmanager_main() -> ExitCode {
    tune_allocator();
    thalweg_cli::jobmanager_main(thalweg_rocks::open)
}

/// Runs the TaskManager daemon until it is told to stop.
pub fn taskmanager_main() -> ExitCode {
    tune_allocator();
    thalweg_cli::taskmanager_main()
}
