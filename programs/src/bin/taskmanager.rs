//! The TaskManager daemon.

fn main() -> std::process::ExitCode {
    thalweg::taskmanager_main()
}
