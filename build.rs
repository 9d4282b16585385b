//! Chooses the back end of `src/sys/`, and how a debug build is linked.

fn main() {
    let variable = |name| std::env::var(name).unwrap_or_default();
    println!("cargo::rerun-if-env-changed=INTERLOCK_BACKEND");
    match variable("INTERLOCK_BACKEND").as_str() {
        "" if variable("CARGO_CFG_TARGET_OS") == "linux" => {}
        "" | "posix" => println!("cargo::rustc-cfg=posix_backend"),
        other => println!("cargo::error=INTERLOCK_BACKEND is `{other}`: unset it, or use `posix`"),
    }
    // The tests start the command all the time, and relocating a debug build takes a third of a run.
    if variable("PROFILE") == "debug"
        && variable("TARGET") == "x86_64-unknown-linux-gnu"
        && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
