//! A client's call, beside starting the command directly from its language. The scripts in
//! `benches/clients/` let the two take turns, and print a line for each case.

use std::process::Stdio;
use std::time::Duration;

use crate::harness::*;

const TOP: &str = env!("CARGO_MANIFEST_DIR");

pub fn run(bench: &Bench) {
    let top = bench.repository("clients", 2_000);
    let (built, compiler) =
        (top.with_file_name("client"), format!("{TOP}/target/node/node_modules/.bin/tsc"));
    if !is_installed(&compiler) {
        return;
    }
    time(
        command(&top, &compiler, ["--project", &format!("{TOP}/clients/node/src"), "--outDir"])
            .arg(&built),
    );
    let mut node = command(&top, "node", [&format!("{TOP}/benches/clients/calls.js"), INTERLOCK]);
    node.arg(&built);
    let mut python =
        command(&top, "python3", ["-B", &format!("{TOP}/benches/clients/calls.py"), INTERLOCK]);
    python.env("PYTHONPATH", format!("{TOP}/clients/python"));
    for mut script in [node, python] {
        let printed = script.stdout(Stdio::piped()).stderr(Stdio::inherit()).output().unwrap();
        assert!(printed.status.success());
        for line in String::from_utf8(printed.stdout).unwrap().lines() {
            let (case, ours, peer): (String, f64, f64) = serde_json::from_str(line).unwrap();
            report(&case, (Duration::from_secs_f64(ours), Duration::from_secs_f64(peer)), 1.2);
        }
    }
}
