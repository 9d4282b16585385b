//! Links the command with the unwinder inside it. Loading `libgcc_s` costs every start of the
//! command about as much as entering and leaving a section does.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_plain_native_build = variable("HOST") == variable("TARGET")
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if let Some(archive) = is_plain_native_build.then(static_unwinder).flatten() {
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,{archive},--no-whole-archive");
    }
}

fn static_unwinder() -> Option<String> {
    let answer = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output().ok()?;
    let path = String::from_utf8(answer.stdout).ok()?.trim().to_owned();
    (Path::new(&path).is_file() && !path.contains(',')).then_some(path)
}
