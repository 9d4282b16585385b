//! Links the command so that it starts quickly. None of this touches the library.
//!
//! - The unwinder goes inside it: loading `libgcc_s` costs as much as entering and leaving a section.
//! - It has a fixed address: relocating its tables is a tenth of a short run. The stack, the heap and
//!   libc are still placed at random; `INTERLOCK_PIE=1` at build time keeps that for the program too.
//! - The functions of short runs lie together, in segments aligned with the 64 KiB that the kernel maps
//!   at each page fault. That saves another tenth.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Written by `.ci/hot-functions`. A name that no longer matches costs only speed.
const HOT_FUNCTIONS: &str = include_str!("src/sys/hot_functions.txt");

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=INTERLOCK_PIE");
    let is_plain_native_build = variable("HOST") == variable("TARGET")
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if !is_plain_native_build {
        return;
    }
    let arguments = [
        (variable("INTERLOCK_PIE") != "1").then(|| "-no-pie".to_owned()),
        static_unwinder().map(|path| format!("-Wl,--whole-archive,{path},--no-whole-archive")),
        Some("-Wl,-z,max-page-size=65536".to_owned()),
        // Matching the names would make each link of a debug build ten times as slow.
        (variable("OPT_LEVEL") != "0").then(hot_functions_first).flatten(),
    ];
    for argument in arguments.into_iter().flatten() {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn static_unwinder() -> Option<String> {
    let answer = Command::new("cc").arg("-print-file-name=libgcc_eh.a").output().ok()?;
    let path = String::from_utf8(answer.stdout).ok()?.trim().to_owned();
    (Path::new(&path).is_file() && !path.contains(',')).then_some(path)
}

/// `None` unless the linker is known to take such a script, which gold and mold do not.
fn hot_functions_first() -> Option<String> {
    if !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link")
    {
        return None;
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR")?);
    let (script, probe) = (folder.join("hot.ld"), folder.join("probe.c"));
    let rule = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let rules = String::from_iter(HOT_FUNCTIONS.lines().map(rule));
    let text = format!("SECTIONS {{ .text.hot : {{\n{rules}}} }} INSERT BEFORE .text;\n");
    fs::write(&script, text).and_then(|()| fs::write(&probe, "int main(void) {}\n")).ok()?;
    let argument = format!("-T{}", script.to_str()?);
    let linked = Command::new("cc").arg(&argument).arg(probe).current_dir(&folder).output().ok()?;
    linked.status.success().then_some(argument)
}
