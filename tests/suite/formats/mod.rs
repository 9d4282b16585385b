//! What a release stored must open whole in every later one. See `tests/fixtures/README.md`.

mod files;
mod history;
mod hooks;
mod shared;
mod upgrade;
mod workers;

use serde_json::Value;

use crate::support::*;

/// The repository in a fixture. Its `f` was committed with the lines `1` to `9`, and its `g` as `old`.
fn stored(name: &str) -> Dir {
    let repo = sandbox().mkdir("repo");
    let archive = format!("{}/tests/fixtures/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    // With today's file times, by which keys and plans expire.
    repo.command("tar").args(["--touch", "--no-same-owner", "-xpzf", &archive]).ok();
    repo
}

/// One line for each object in `list`, with these of its values.
fn table(list: &Value, keys: &[&str]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |object: &Value| Vec::from_iter(keys.iter().map(|key| cell(&object[key]))).join(" ");
    list.as_array().unwrap().iter().map(line).collect()
}
