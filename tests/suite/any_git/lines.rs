//! Makes command lines from the subcommands and options that Git itself lists.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

use crate::support::*;

/// They start servers, browsers or tools, install a schedule, or talk to other systems. And in Git
/// 2.56, `init` with a bad branch name leaves a reftable repository without its refs.
const NEVER_RUN: [&str; 25] = [
    "archimport",
    "bugreport",
    "citool",
    "credential",
    "cvs",
    "daemon",
    "diagnose",
    "difftool",
    "fsmonitor",
    "gui",
    "help",
    "http-",
    "imap-send",
    "init",
    "instaweb",
    "maintenance",
    "mergetool",
    "p4",
    "remote-",
    "send-email",
    "shell",
    "svn",
    "web--",
    "sh-i18n",
    "checkout--",
];
/// They reach outside the test's folder, or leave a process behind.
const NEVER_GIVEN: [&str; 4] = ["--system", "--global", "--help", "-h"];
/// Most lines are of these, since most other commands cannot change anything.
const WRITERS: &str = "add am apply bisect branch checkout checkout checkout checkout-index cherry-pick clean commit commit \
    fetch merge mv pull push read-tree rebase reflog remote reset reset restore restore revert rm sparse-checkout \
    stash stash submodule switch switch symbolic-ref tag update-index update-ref worktree";

const REVISIONS: &str =
    "HEAD HEAD~ HEAD~2 main other other topic lone v1 origin/main stash stash@{1} - fresh";
const PATHS: &str =
    ". . f f g d d/anns staged gone sub loose .env build * :/ ../patch ../mail ../w fresh";
const REMOTES: &str = "origin . ../origin";
const REFSPECS: &str =
    "main other +other:topic +main:lone :topic :lone +HEAD~:main +refs/heads/*:refs/heads/*";
const REFS: &str = "HEAD refs/heads/main refs/heads/topic refs/heads/lone refs/stash refs/tags/v1 refs/heads/other";
const VALUES: &str = "1 now all f ../list other HEAD~ ours true note";
const SETTINGS: &str = "submodule.recurse=true rebase.autoStash=true merge.autoStash=true pull.rebase=true pull.rebase=false \
    clean.requireForce=false fetch.prune=true fetch.pruneTags=true status.showUntrackedFiles=no rebase.updateRefs=true";

pub struct Line {
    pub folder: &'static str,
    pub words: Vec<String>,
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "in {}, `git {}`", self.folder, join(&self.words))
    }
}

/// For each subcommand, its verbs with their options. The empty verb is none.
pub struct Vocabulary(BTreeMap<String, Vec<(String, Options)>>);

/// Those that need a value end in `=`.
struct Options {
    long: Vec<String>,
    short: Vec<String>,
}

fn join(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap()
}

fn one_of(random: &mut Rng, words: &str) -> String {
    random.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned()
}

/// The options of a subcommand or of one of its verbs, and its verbs.
fn ask(repo: &Dir, command: &str) -> (Options, Vec<String>) {
    let say = |option: &str| repo.command("git").args(command.split_whitespace()).arg(option).run();
    let (helper, usage) = (say("--git-completion-helper-all"), say("-h"));
    let usage = usage.stdout + &usage.stderr;
    let is_word = |word: &&str| {
        word.bytes().all(|byte| byte.is_ascii_lowercase() || b"-=".contains(&byte)) && *word != "--"
    };
    // A script has no helper, and only its usage says what it takes.
    let listed = match helper.code() {
        Some(0) => helper.stdout.clone(),
        _ => usage
            .replace(['[', ']', '|', '(', ')'], " ")
            .replace("usage:", "")
            .replace(" git ", " "),
    };
    let (long, verbs): (Vec<&str>, Vec<&str>) =
        listed.split_whitespace().filter(is_word).partition(|word| word.starts_with('-'));
    let letter = |line: &str| {
        let (option, rest) = line.trim_start().split_at_checked(2)?;
        let takes_value = rest.split("  ").next()?.contains(" <");
        (option.starts_with('-') && option != "--")
            .then(|| format!("{option}{}", if takes_value { "=" } else { "" }))
    };
    let is_given = |option: &String| {
        let leaves_a_process = command.trim() == "gc" && option == "--detach";
        !NEVER_GIVEN.contains(&option.as_str()) && !leaves_a_process
    };
    let long = long.into_iter().map(str::to_owned).filter(is_given).collect();
    let short = usage.lines().filter_map(letter).filter(is_given).collect();
    let is_verb = |verb: &&str| {
        (helper.code() == Some(0) || command == "submodule")
            && *verb != command
            && *verb != "visualize"
            && *verb != "view"
    };
    (Options { long, short }, verbs.into_iter().filter(is_verb).map(str::to_owned).collect())
}

impl Vocabulary {
    pub fn of(repo: &Dir) -> Self {
        let commands = repo.git("--list-cmds=builtins") + "\nsubmodule";
        let commands =
            commands.lines().filter(|name| !NEVER_RUN.iter().any(|never| name.starts_with(never)));
        let entry = |name: &str| {
            let (options, verbs) = ask(repo, name);
            let of_verb = |verb: String| {
                let options = ask(
                    repo,
                    &if name == "submodule" { name.into() } else { format!("{name} {verb}") },
                )
                .0;
                (verb, options)
            };
            (
                name.to_owned(),
                [(String::new(), options)]
                    .into_iter()
                    .chain(verbs.into_iter().map(of_verb))
                    .collect(),
            )
        };
        Self(commands.map(entry).collect())
    }

    pub fn line(&self, random: &mut Rng) -> Line {
        let name = if random.u8(..6) == 0 {
            random.choice(self.0.keys()).unwrap().clone()
        } else {
            one_of(random, WRITERS)
        };
        let (verb, options) = random.choice(&self.0[&name]).unwrap();
        let mut words: Vec<String> =
            [&name, verb].into_iter().filter(|word| !word.is_empty()).cloned().collect();
        // Without these, few lines would get as far as to discard anything.
        let forceful = options.long.iter().filter(|option| {
            [
                "--force",
                "--hard",
                "--delete",
                "--autostash",
                "--amend",
                "--all",
                "--reverse",
                "--reset",
            ]
            .contains(&option.as_str())
        });
        let forceful: Vec<&String> = forceful.filter(|_| random.bool()).collect();
        let any = (0..random.usize(..3)).filter_map(|_| {
            let among = if random.bool() { &options.short } else { &options.long };
            random.choice(among)
        });
        for option in any.collect::<Vec<_>>().into_iter().chain(forceful) {
            let spelled = option.trim_end_matches('=');
            let length = if random.u8(..5) == 0 {
                random.usize(spelled.len().min(4)..=spelled.len())
            } else {
                spelled.len()
            };
            words.push(spelled[..length].to_owned());
            words.extend(option.ends_with('=').then(|| one_of(random, VALUES)));
        }
        if name == "commit" {
            words.push("--message=note".into());
        }
        words.extend(operands(random, &name));

        let mut globals = Vec::new();
        for _ in 0..random.usize(..4).saturating_sub(1) {
            globals.extend(["-c".to_owned(), one_of(random, SETTINGS)]);
        }
        match random.u8(..12) {
            0 => words = vec!["-c".into(), format!("alias.x={}", join(&words)), "x".into()],
            1 => words = vec!["-c".into(), format!("alias.x=!git {}", join(&words)), "x".into()],
            2 => words.insert(0, "program".into()),
            _ => {}
        }
        let folder = ["repo/d", "repo/sub", "w"].get(random.usize(..20)).unwrap_or(&"repo");
        Line { folder, words: [globals, words].concat() }
    }
}

fn operands(random: &mut Rng, name: &str) -> Vec<String> {
    let likely: &[&[&str]] = match name {
        "fetch" | "pull" | "push" => &[&[], &[REMOTES], &[REMOTES, REFSPECS], &[REMOTES, REFSPECS]],
        "remote" => &[&[REMOTES]],
        "update-ref" | "symbolic-ref" | "reflog" => &[&[REFS], &[REFS, REVISIONS], &[REFS, REFS]],
        "am" | "apply" => &[&["../patch ../mail"]],
        "mv" => &[&[PATHS, PATHS]],
        "worktree" => &[&["../w ../fresh"], &["../w", "../fresh"], &[]],
        "add" | "checkout-index" | "clean" | "commit" | "restore" | "rm" | "sparse-checkout"
        | "stash" | "submodule" | "update-index" => &[&[], &[PATHS]],
        "checkout" | "reset" => {
            &[&[], &[PATHS], &[REVISIONS], &[REVISIONS], &[REVISIONS, "--", PATHS]]
        }
        _ => &[&[], &[REVISIONS], &[REVISIONS], &[REVISIONS, REVISIONS]],
    };
    let any: &[&[&str]] =
        &[&[PATHS], &[REVISIONS], &["-- --end-of-options", PATHS], &[PATHS, PATHS, PATHS]];
    let shapes = if random.u8(..6) == 0 { any } else { likely };
    random.choice(shapes).unwrap().iter().map(|words| one_of(random, words)).collect()
}
