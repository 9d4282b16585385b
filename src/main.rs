//! The `interlock` command.

#[cfg(all(target_env = "gnu", not(target_feature = "crt-static"), not(test)))]
#[path = "sys/libraries.rs"]
mod libraries;

fn main() -> std::process::ExitCode {
    interlock::cli::main()
}
