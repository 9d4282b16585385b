//! The files of a folder do not import one another in a circle, so each can be read after those that
//! it uses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const FOLDERS: [&str; 4] = ["apply/journal", "apply/patch", "barrier", "cli"];

/// A path such as `barrier::queue`, split at its colons. The crate's root is the empty path.
type ItemPath = Vec<String>;
/// The source text of each module that has a file of its own.
type Sources = BTreeMap<ItemPath, String>;

#[test]
fn no_files_import_one_another_in_a_circle() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in FOLDERS {
        let mut sources =
            Sources::from([(vec![], fs::read_to_string(src.join("lib.rs")).unwrap())]);
        read_folder(&src.join(folder), &split(folder, "/"), &mut sources);
        assert!(sources.len() > 5, "src/{folder} has moved");
        if let Some(circle) = find_circle(&sources) {
            panic!("{circle}\nMove what these files share into a file that imports none of them.");
        }
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_spelled() {
    let circle_with = |source: &str| {
        let files = [
            ("", "pub use top::{Other, Shown};"),
            ("top", "mod a; mod b; pub use a::Shown;"),
            ("top::a", "use super::b::B;"),
            ("top::b", source),
        ];
        find_circle(&files.map(|(name, text)| (split(name, "::"), text.to_owned())).into())
    };
    for source in [
        "use super::a::A;",
        "use super::{b::{self as c, C}, a::{self, A}};",
        "use crate::top::a as other;",
        "fn f() { println!(\"{}\", super::a::A); }",
        "impl crate::top::a::A {}",
    ] {
        assert_eq!(circle_with(source).unwrap(), "top::a -> top::b -> top::a", "{source}");
    }
    for source in ["use super::Shown;", "use super::*;", "use crate::Shown;"] {
        assert_eq!(circle_with(source).unwrap(), "top -> top::a -> top::b -> top", "{source}");
    }
    for source in [
        "/// See [`super::a::A`].\npub(in crate::top::a) struct B;",
        "use other::a::A; use crate::Elsewhere;",
        "mod tests { use crate::top::a::A; }",
    ] {
        assert_eq!(circle_with(source), None, "{source}");
    }
}

fn split(path: &str, separator: &str) -> ItemPath {
    path.split(separator).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Reads the files below `folder`. Tests are left out, since they may use anything.
fn read_folder(folder: &Path, module: &[String], sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let child = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" => continue,
            "mod" => module.to_vec(),
            name => [module, &[name.to_owned()]].concat(),
        };
        if path.is_dir() {
            read_folder(&path, &child, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(child, fs::read_to_string(path).unwrap());
        }
    }
}

/// Returns one circle of imports among the modules, written as `a -> b -> a`.
fn find_circle(sources: &Sources) -> Option<String> {
    let mut imports = imports(sources);
    // A module that imports none of the remaining ones is in no circle.
    while let Some((leaf, _)) = imports.iter().find(|(_, used)| used.is_empty()) {
        let leaf = *leaf;
        imports.remove(leaf);
        imports.values_mut().for_each(|used| _ = used.remove(leaf));
    }
    let mut walk = vec![*imports.keys().next()?];
    loop {
        let next = *imports[walk.last()?].first()?;
        if let Some(start) = walk.iter().position(|&module| module == next) {
            let mut circle: Vec<_> = walk[start..].iter().map(|module| module.join("::")).collect();
            let first = (0..circle.len()).min_by_key(|&at| &circle[at])?;
            circle.rotate_left(first);
            return Some(format!("{} -> {}", circle.join(" -> "), circle[0]));
        }
        walk.push(next);
    }
}

/// Returns the other modules that each module names. Using a re-export counts as importing the module
/// that holds the `pub use`, unless that is the crate's root, whose re-exports are followed.
fn imports(sources: &Sources) -> BTreeMap<&ItemPath, BTreeSet<&ItemPath>> {
    let exported = paths_in(&sources[&vec![]], &[]);
    let module_of = |path: &ItemPath| {
        let export = exported.iter().find(|export| export.last() == path.first());
        let path =
            export.filter(|_| !sources.contains_key(&path[..path.len().min(1)])).unwrap_or(path);
        (1..=path.len()).rev().find_map(|length| Some(sources.get_key_value(&path[..length])?.0))
    };
    let used_by = |module: &ItemPath| {
        let paths = paths_in(&sources[module], module);
        paths.iter().filter_map(module_of).filter(|&used| used != module).collect()
    };
    sources
        .keys()
        .filter(|module| !module.is_empty())
        .map(|module| (module, used_by(module)))
        .collect()
}

/// Returns every path in the code of `module`, as spelled from the crate's root. A path into another
/// crate comes out as one below `module`, and so names no other file.
fn paths_in(source: &str, module: &[String]) -> Vec<ItemPath> {
    let before_tests = source.split("mod tests {").next().unwrap();
    let lines = before_tests.lines().filter(|line| !line.trim_start().starts_with("//"));
    // The path in `pub(in crate::top)` imports nothing.
    let code = Vec::from_iter(lines).join(" ").replace("pub(in crate::", "pub(");
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let tokens: Vec<&[u8]> = code
        .as_bytes()
        .chunk_by(|one, next| is_word(one) && is_word(next) || [*one, *next] == *b"::")
        .filter(|token| *token != b" ")
        .collect();
    let (mut rest, mut paths) = (&tokens[..], Vec::new());
    while let [first, after @ ..] = rest {
        rest = match after {
            [b"::", ..] if first.iter().all(is_word) => {
                take_path(rest, module.to_vec(), &mut paths)
            }
            _ => after,
        };
    }
    paths
}

/// Reads one path or `use` tree that continues `path`, and returns the tokens after it.
fn take_path<'a>(
    tokens: &'a [&[u8]],
    mut path: ItemPath,
    paths: &mut Vec<ItemPath>,
) -> &'a [&'a [u8]] {
    let Some((&first, mut rest)) = tokens.split_first() else { return tokens };
    match first {
        b"{" => loop {
            rest = match rest {
                [] => return rest,
                [b"}", after @ ..] => return after,
                [b",", after @ ..] | [b"as", _, after @ ..] => after,
                _ => take_path(rest, path.clone(), paths),
            };
        },
        b"crate" => path.clear(),
        b"super" => _ = path.pop(),
        b"self" => {}
        name => path.push(String::from_utf8_lossy(name).into()),
    }
    if let [b"::", after @ ..] = rest {
        return take_path(after, path, paths);
    }
    paths.push(path);
    rest
}
