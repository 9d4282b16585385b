//! The `interlock` command.

#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
#[path = "sys/start_up.rs"]
mod start_up;

fn main() -> std::process::ExitCode {
    interlock::cli::main()
}
