//! The README and the manual say what is so.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Run as _, repository};

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| if path.is_dir() { files_in(&path, extension) } else { vec![path] };
    entries
        .flat_map(below)
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(top().join(path)).unwrap()
}

fn code_in(folders: &[&str]) -> String {
    folders.iter().flat_map(|folder| files_in(&top().join(folder), "rs")).map(read).collect()
}

/// `.ci/installs` runs the line that installs it.
#[test]
fn the_readmes_first_screen_runs_from_the_demo_to_turning_it_off() {
    let repo = repository();
    repo.home().mkdir(".claude");
    repo.home().script("bin/claude", "echo 2.1.0");
    let readme = read("README.md");
    let blocks: Vec<&str> =
        readme.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(blocks[0].starts_with("cargo install --locked --path . && interlock demo"));
    let hooks = "cat ~/.claude/settings*.json .claude/settings*.json 2>/dev/null | grep -c 'interlock.* hook'";
    let is_hooked = || repo.sh(hooks).run().stdout.trim() != "0";
    let without_ids = |text: &str| {
        let is_time_or_id = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
        Vec::from_iter(text.split_whitespace().filter(|word| !is_time_or_id(word))).join(" ")
    };
    let story = readme.split("```console\n").nth(1).unwrap().split("```").next().unwrap();
    let demo = without_ids(&repo.interlock("demo").ok());
    assert!(story.contains("git reset") && demo.contains(&without_ids(story)), "{demo}");
    assert!(demo.contains("lost"));
    let hooked: Vec<bool> =
        blocks[1].lines().map(|line| (repo.sh(line).ok(), is_hooked()).1).collect();
    assert_eq!(hooked, [true, true, false], "{}", blocks[1]);
    assert_eq!(repo.changes(), "");
}

#[test]
fn the_tests_and_modules_that_the_guarantees_name_exist() {
    let (page, code) = (read("docs/guarantees.md"), code_in(&["src", "tests"]));
    let quoted = |line: &'static str| {
        page.lines()
            .filter(move |row| row.starts_with(line))
            .flat_map(|row| row.split('`').skip(1).step_by(2))
    };
    assert!(quoted("| Tests").count() > 30);
    quoted("| Tests").for_each(|test| assert!(code.contains(&format!("fn {test}(")), "{test}"));
    for module in quoted("| Mechanism").filter(|word| word.starts_with("src/")) {
        assert!(top().join(module).exists(), "{module}");
    }
}

#[test]
fn every_setting_is_in_the_reference() {
    let (reference, code) = (read("docs/reference.md").to_lowercase(), code_in(&["src"]));
    let names = code.split("\"interlock.").skip(1).map(|rest| rest.split('"').next().unwrap());
    for name in names
        .filter(|name| name.chars().all(|letter| letter.is_ascii_lowercase()) && name.len() > 4)
    {
        assert!(reference.contains(&format!("`interlock.{name}`")), "{name}");
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let pages = files_in(&top().join("docs"), "md")
        .into_iter()
        .chain(["README.md", "ARCHITECTURE.md"].map(|name| top().join(name)));
    for page in pages {
        for link in read(&page).split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(link.contains("://") || target.exists(), "{link} in {page:?}");
            let anchor = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['`', '\'', ','], "")
            };
            let has_heading = || {
                read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                link.contains("://") || heading.is_empty() || has_heading(),
                "{link} in {page:?}"
            );
        }
    }
}
