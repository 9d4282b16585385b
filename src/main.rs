//! The `interlock` command.

#![cfg_attr(all(target_env = "gnu", not(target_feature = "crt-static"), not(test)), no_main)]

#[cfg(all(target_env = "gnu", not(target_feature = "crt-static"), not(test)))]
#[path = "sys/start_up.rs"]
mod start_up;

#[cfg(not(all(target_env = "gnu", not(target_feature = "crt-static"), not(test))))]
fn main() -> std::process::ExitCode {
    interlock::cli::main()
}
