//! Imports point down the list of layers, and only `src/git` starts Git or reads its files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first, as in ARCHITECTURE.md.
const LAYERS: &str = "printable json error sys repo git barrier store state apply ownership history \
    side commit tracer guard trial workers doctor checkout prove agents cli";

/// Each source file's path below `src`, and its code without comments and unit tests.
fn sources() -> BTreeMap<PathBuf, String> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    let mut unvisited = vec![src.clone()];
    while let Some(path) = unvisited.pop() {
        if ["tests", "model"].iter().any(|name| path.file_stem().unwrap() == *name) {
            continue;
        }
        if path.is_dir() {
            unvisited.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            let code = lines.collect::<Vec<_>>().join("\n");
            sources.insert(path.strip_prefix(&src).unwrap().to_owned(), code);
        }
    }
    sources
}

fn layer_of(path: &Path) -> &str {
    path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|name| !name.is_empty())
}

/// The first name of each path that starts at `crate::`.
fn roots_used(code: &str) -> Vec<&str> {
    let mut roots = Vec::new();
    for rest in code.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(group) => roots.extend(names(group.split('}').next().unwrap())),
            None => roots.extend(names(rest).next()),
        }
    }
    roots
}

#[test]
fn imports_point_down_the_layers() {
    let sources = sources();
    let rank = |layer: &str| LAYERS.split_whitespace().position(|known| known == layer);
    // A name that `lib.rs` makes public belongs to the layer that it comes from.
    let mut exported = BTreeMap::new();
    for statement in sources[Path::new("lib.rs")].split("pub use ").skip(1) {
        let mut names = names(statement.split(';').next().unwrap());
        let layer = names.next().unwrap();
        exported.extend(
            names.filter(|name| name.starts_with(char::is_uppercase)).map(|name| (name, layer)),
        );
    }
    let mut upward = Vec::new();
    for (path, code) in sources.iter().filter(|(path, _)| !matches!(layer_of(path), "lib" | "main"))
    {
        let own = rank(layer_of(path)).unwrap_or_else(|| panic!("{path:?} is in no layer"));
        for name in roots_used(code) {
            if rank(exported.get(name).unwrap_or(&name)) > Some(own) {
                upward.push(format!("{} uses {name}", path.display()));
            }
        }
    }
    assert!(exported.len() > 40 && sources.len() > 200);
    assert!(upward.is_empty(), "{upward:#?}");
}

/// The way in which `code` starts Git or names one of its files, if it does.
fn use_of_git(code: &str) -> Option<String> {
    let starts = code.split("Command::new(").skip(1).map(|rest| rest.lines().next().unwrap());
    let mut programs = starts.map(|line| line.split([')', ',']).next().unwrap());
    let files = "HEAD index index.lock packed-refs config commondir gitdir modules rebase- MERGE_ \
        CHERRY_PICK_ REVERT_ BISECT_ .gitmodules .gitattributes";
    let mut joins = files.split_whitespace().map(|file| match file.ends_with(['-', '_']) {
        true => format!("join(\"{file}"),
        false => format!("join(\"{file}\")"),
    });
    programs
        .find(|program| program.contains("git") || program.contains("program::"))
        .map(str::to_owned)
        .or_else(|| joins.find(|join| code.contains(join)))
}

#[test]
fn only_the_git_layer_starts_git_or_reads_its_files() {
    // `repo` follows `.git` and `commondir` itself, so that locks depend on the disk alone.
    let mut elsewhere = sources();
    elsewhere.retain(|path, _| layer_of(path) != "git" && path != Path::new("repo/discover.rs"));
    for (path, code) in elsewhere {
        assert_eq!(use_of_git(&code), None, "in src/{}; add a method to src/git", path.display());
    }
    for code in [
        r#"Command::new("git").arg("status")"#,
        "Command::new(git.program())",
        "Command::new(program::find()?)",
        r#"git_dir.join("MERGE_HEAD")"#,
        r#"git_dir.join("index")"#,
    ] {
        assert!(use_of_git(code).is_some(), "{code}");
    }
}

#[test]
fn only_its_adapter_names_an_agent() {
    // These have examples for people to read.
    let shown = ["cli/help.rs", "prove/demo/story.rs"].map(Path::new);
    for (path, code) in sources() {
        let code = code.to_lowercase();
        let named = ["claude", "codex", "gemini", "opencode", "copilot", "\"cursor\"", "\"pi\""];
        let named = named.iter().find(|name| code.contains(**name));
        let may = path.starts_with("agents/adapters") || shown.contains(&&*path);
        assert!(may || named.is_none(), "{} names {named:?}", path.display());
    }
}
