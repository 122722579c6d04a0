//! The JobManager daemon.

fn main() -> std::process::ExitCode {
    thalweg::jobmanager_main()
}
