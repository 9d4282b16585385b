//! The `interlock` command.

#[path = "sys/linux/allocator.rs"]
mod allocator;
#[path = "sys/linux/libraries.rs"]
mod libraries;

fn main() -> std::process::ExitCode {
    interlock::cli::main()
}
