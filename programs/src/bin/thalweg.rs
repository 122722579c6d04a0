//! The `thalweg` command.

fn main() -> std::process::ExitCode {
    thalweg::client_main()
}
