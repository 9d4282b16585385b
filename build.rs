//! Links the command so that it starts quickly. None of this touches the library.
//!
//! The unwinder goes inside it: loading `libgcc_s` costs as much as entering and leaving a section.
//! And it has a fixed address: relocating its tables is a tenth of a short run. The stack, the heap
//! and libc are still placed at random; `INTERLOCK_PIE=1` at build time keeps that for the program too.
//! Its segments are aligned with the 64 KiB that the kernel maps at each page fault.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=INTERLOCK_PIE");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_plain_native_build = variable("HOST") == variable("TARGET")
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if is_plain_native_build && variable("INTERLOCK_PIE") != "1" {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    if is_plain_native_build {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,max-page-size=65536");
    }
    if let Some(archive) = is_plain_native_build.then(static_unwinder).flatten() {
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,{archive},--no-whole-archive");
    }
}

fn static_unwinder() -> Option<String> {
    let answer = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output().ok()?;
    let path = String::from_utf8(answer.stdout).ok()?.trim().to_owned();
    (Path::new(&path).is_file() && !path.contains(',')).then_some(path)
}
