//! Random command lines, made from what the installed Git says that it takes, beside plain Git.
//!
//! Each seed has a repository of its own and runs 250 lines, each from the same start.
//! `INTERLOCK_TEST_GIT_SEEDS=FIRST..END` runs other seeds than the usual two.

mod image;
mod lines;

use std::collections::{BTreeMap, BTreeSet};

use self::image::Image;
use self::lines::{Line, Vocabulary};
use crate::support::*;

const LINES_PER_SEED: usize = 250;

/// Every piece of work has a line of its own that ends in `-work`.
const SET_UP: &str = r#"
set -e
as() { who=$1; shift; interlock --as "$who" "$@"; }
put() { who=$1 file=$2; shift 2; as "$who" edit --path "$file" -- sh -c "$*"; }
start() { git init -q --template= "$1" && cd "$1" && mkdir d && seq 9 | tee f g d/h gone > /dev/null
    printf '.env\nbuild/\n' > .gitignore && git add . && git commit -qm first; }
(start library && echo 10 >> g && git commit -qam second)
start repo
git submodule -q add ../library sub && git commit -qm submodule && git tag -am tag-work v1
git switch -qc other && mkdir build && echo other | tee .env build/out new > d/h
sed -i s/5/five/ f && git add -f . && git -C sub switch -q --detach HEAD~ && git commit -qam other
git switch -q main && git submodule -q update
git clone -q --bare --template= . ../origin && git remote add origin ../origin && git fetch -q origin
git branch -qu origin/main && git -C ../origin update-ref refs/heads/main other
git switch -qc topic && put ann topic 'echo ann-branch-work > topic' && as ann commit -m ann-branch
git switch -q main && git branch lone "$(git commit-tree -p HEAD -m lone-work HEAD^{tree})"
echo stash-work > g && git stash -q
put ann g 'echo ann-stash-work > g' && as ann git stash -q
put ann d/h 'echo ann-commit-work >> d/h' && as ann commit -m ann-commit
git worktree add -q --detach ../w
(cd ../w && git commit -q --allow-empty -m detached-work && put ann f 'echo ann-worktree-work >> f')
(cd sub && git switch -q --detach && git commit -q --allow-empty -m submodule-work)
case $VARIANT in *detached*) git switch -q --detach;; esac
case $VARIANT in *merge*) as bo git merge -q other || :;; esac
put ann f 'sed -i s/2/ann-line-work/ f'
put ann d/anns 'echo ann-file-work > d/anns'
put ann gone 'rm gone'
case $VARIANT in *light*) ;; *)
    put bo f 'sed -i s/8/bo-line-work/ f'
    put bo g 'echo bo-staged-work >> g' && git add g && put bo g 'sed -i s/bo-staged/bo-unstaged/ g'
    put ann staged 'echo ann-staged-work > staged' && git add staged && put ann staged 'echo ann-later-work > staged'
    (cd sub && put ann f 'echo ann-submodule-work >> f' && echo sub-staged-work >> g && git add g && echo sub-later-work > g)
esac
case $VARIANT in *merge*) ;; *) mkdir -p build; echo ignored-work > .env; echo build-work > build/out;; esac
echo untracked-work > loose && echo sub-ignored-work > sub/.env
git diff HEAD -- f > ../patch && git format-patch -1 --stdout other > ../mail && echo f > ../list
"#;

/// What Git says of each repository, whichever way it stores that.
const FACTS: &str = r#"
for tree in repo repo/sub w; do echo "== $tree"; test -e $tree/.git || continue
    git -C $tree ls-files --stage -v; git -C $tree symbolic-ref -q HEAD; git -C $tree rev-parse HEAD
done 2>&1
for dir in repo/.git repo/.git/modules/sub; do echo "== $dir"; set -- --git-dir=$dir --work-tree=.
    git "$@" show-ref | sed 's/^/ref /'; git "$@" rev-list -g refs/stash --; git "$@" config --local -l | sort
done 2>&1"#;

const OBJECTS: &str = "for dir in repo/.git repo/.git/modules/sub; do
    git --git-dir=$dir --work-tree=. cat-file --batch-all-objects --batch; done; :";

const PRUNE: &str = r#"for dir in repo/.git repo/.git/modules/sub; do set -- --git-dir=$dir --work-tree=.
    git "$@" -c gc.refs/stash.reflogExpire=never -c gc.reflogExpire=now -c gc.reflogExpireUnreachable=now \
        -c gc.refs/stash.reflogExpireUnreachable=never gc -q --prune=now; done; :"#;

struct World {
    dir: Dir,
    start: Image,
    facts: String,
    /// Those lines, and the ids of all commits.
    work: BTreeSet<String>,
}

/// How a command has ended, and what it has left.
#[derive(PartialEq, Debug)]
struct Ending {
    outcome: Outcome,
    files: BTreeMap<String, String>,
    facts: String,
}

impl World {
    fn new(seed: u64) -> Self {
        let home = sandbox();
        home.sh("cat >> .gitconfig <<END\n[core]\ncheckStat = minimal\ntrustctime = false\n[gpg]\nprogram = false\n\
            [interlock]\nactiveFor = 1d\nEND")
            .ok();
        home.script("bin/git-program", "git \"$@\"");
        let dir = home.mkdir("world");
        let variant = ["full", "light", "light detached", "full merge", "light"][seed as usize % 5];
        let mut set_up = command(&dir, "sh");
        set_up.args(["-c", SET_UP]).env("VARIANT", variant);
        set_up.env("GIT_DEFAULT_REF_FORMAT", if seed % 3 == 1 { "reftable" } else { "files" }).ok();
        dir.sh(&format!(
            "{PRUNE}; find repo w -type f ! -path '*/.git/*' -exec touch -d 2001-01-01 {{}} +
            for tree in repo repo/sub w; do git -C $tree status; done"
        ))
        .ok();
        let start = Image::of(&dir.path);
        let mut world =
            Self { facts: dir.sh(FACTS).run().stdout, dir, start, work: BTreeSet::new() };
        let objects = world.dir.sh(OBJECTS).run().stdout;
        let commits = objects
            .lines()
            .filter_map(|line| line.split_once(" commit "))
            .map(|(id, _)| id.to_owned());
        let all = world.everything();
        world.work = all
            .lines()
            .filter(|line| line.ends_with("-work"))
            .map(str::to_owned)
            .chain(commits)
            .collect();
        assert!(world.work.len() > 25, "{:?}", world.work);
        world
    }

    fn everything(&self) -> String {
        Image::of(&self.dir.path).files().into_values().collect::<String>()
            + &self.dir.sh(OBJECTS).run().stdout
    }

    /// `actor` is `None` for plain Git.
    fn run(&self, line: &Line, actor: Option<&str>) -> Ending {
        self.start.restore(&self.dir.path);
        let folder = self.dir.at(line.folder);
        let mut git = command(&folder, if actor.is_some() { "interlock" } else { "git" });
        git.args(actor.map(|_| "git")).envs(actor.map(|actor| ("INTERLOCK_ACTOR", actor)));
        let mut outcome = git.args(&line.words).run();
        // The far end of a push that has failed says this after Git has ended, if it is quick enough.
        outcome.stderr = outcome.stderr.replace("fatal: the remote end hung up unexpectedly\n", "");
        let now = Image::of(&self.dir.path);
        let facts = if now.has_gits_files_of(&self.start) {
            self.facts.clone()
        } else {
            self.dir.sh(FACTS).run().stdout
        };
        Ending { outcome, files: now.files(), facts }
    }

    fn check_unnamed(&self, line: &Line, counts: &mut BTreeMap<&str, usize>) -> Result<(), String> {
        let guarded = || {
            let mut ending = self.run(line, Some(""));
            let lines = ending.outcome.stderr.split_inclusive('\n');
            ending.outcome.stderr =
                lines.map(|line| line.split("interlock: ").next().unwrap()).collect();
            ending
        };
        let (plain, first) = (self.run(line, None), guarded());
        if first.facts != self.facts || first.files != self.start.files() {
            *counts.entry("changed something").or_default() += 1;
            let missing = self.not_to_be_had_back();
            if !missing.is_empty() {
                return Err(format!("lost {missing:?}"));
            }
        }
        // Git prints random names, and its processes race each other for stderr.
        if first != plain && (0..10).any(|_| self.run(line, None) != plain || guarded() == plain) {
            *counts.entry("varied from run to run").or_default() += 1;
        } else if first != plain {
            return Err(format!("differs from plain Git: {}", difference(&plain, &first)));
        }
        Ok(())
    }

    /// Tries each way back, after Git has pruned.
    fn not_to_be_had_back(&self) -> Vec<&String> {
        self.dir.sh(PRUNE).run();
        let mut missing: Vec<&String> = self.work.iter().collect();
        let mut is_all_back = || {
            let everything = self.everything();
            let has = |work: &str| {
                everything.contains(&format!(
                    "{work}{}",
                    if work.ends_with("-work") { "" } else { " commit" }
                ))
            };
            missing.retain(|work| !has(work));
            missing.is_empty()
        };
        if !is_all_back() {
            'ways: for (list, way) in
                [("history", "undo"), ("checkpoint list", "checkpoint restore")]
            {
                for tree in ["repo", "repo/sub", "w"]
                    .map(|tree| self.dir.at(tree))
                    .iter()
                    .filter(|tree| tree.has(".git"))
                {
                    let rows: Vec<serde_json::Value> = serde_json::from_str(
                        &tree.interlock(&format!("--json {list}")).run().stdout,
                    )
                    .unwrap_or_default();
                    for row in rows.iter().rev().take_while(|row| row["actor"].is_null()) {
                        tree.interlock(&format!("{way} {}", row["id"])).run();
                        if is_all_back() {
                            break 'ways;
                        }
                    }
                }
            }
        }
        missing
    }

    fn check_named(&self, line: &Line, counts: &mut BTreeMap<&str, usize>) -> Result<(), String> {
        let Ending { outcome, files, facts } = self.run(line, Some("bo"));
        let (stderr, before) = (&outcome.stderr, self.start.files());
        let mut notices = stderr.lines().filter(|line| line.starts_with("interlock: "));
        if notices.any(|line| line.contains("could not be")) && outcome.code() != Some(128) {
            return Err(format!("failed: {stderr}"));
        }
        if outcome.code() == Some(77) {
            *counts
                .entry(if stderr.contains("rolled back") { "rolled back" } else { "refused" })
                .or_default() += 1;
            // Refs that the command has made or fetched stay, and so does the config that a script sets.
            let is_script = line.words.iter().any(|word| word == "program" || word.contains("=!"));
            let lasting = |facts: &str| {
                let is_lasting = |line: &&str| {
                    !line.starts_with("ref ")
                        || (self.facts.contains(line) && !line.contains("refs/remotes/"))
                };
                let facts = facts.lines().filter(|line| !(is_script && line.contains('=')));
                facts.filter(is_lasting).map(str::to_owned).collect::<Vec<_>>()
            };
            if !stderr.contains("but for what is said")
                && (files != before || lasting(&facts) != lasting(&self.facts))
            {
                let [before, after] = [(before, self.facts.clone()), (files, facts)]
                    .map(|(files, facts)| (files, lasting(&facts)));
                return Err(format!(
                    "is owned, and has changed: {}\n{stderr}",
                    difference(&before, &after)
                ));
            }
        }
        if files == before && facts == self.facts {
            return Ok(());
        }
        let broken = self.broken_rules(&before, &files);
        if broken.is_empty() {
            Ok(())
        } else {
            Err(format!("broke the rule: {broken:?}\n{outcome:?}"))
        }
    }

    fn broken_rules(
        &self,
        before: &BTreeMap<String, String>,
        now: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let mut broken = Vec::new();
        let ask = |script: &str| self.dir.sh(script).run().stdout;
        let committed =
            ask("for tree in repo repo/sub w; do git -C $tree grep -h -e -work HEAD; done");
        let uncommitted = before.values().flat_map(|text| text.lines());
        for work in
            uncommitted.filter(|line| line.starts_with("ann-") && *line != "ann-commit-work")
        {
            let has = |text: &&String| text.lines().any(|line| line == work);
            let Some((path, _)) = now.iter().find(|(_, text)| has(text)) else {
                broken.push(format!("{work} is gone"));
                continue;
            };
            let folder = self.dir.at(std::path::Path::new(path).parent().unwrap());
            let actors = || folder.interlock("--json status").run().stdout;
            if committed.contains(work)
                || (before.get(path) != now.get(path) && !actors().contains("\"ann\""))
            {
                broken.push(format!("{work} is no longer her uncommitted change"));
            }
        }
        let history = ask("cd repo; git --no-replace-objects log --all -p --format=%B; \
            git stash list -p; git grep -h --cached -e -work; cat staged");
        let staged = self.work.contains("ann-staged-work").then_some("ann-staged-work");
        let needed = [
            "ann-branch\n",
            "+ann-branch-work",
            "ann-commit\n",
            "+ann-commit-work",
            "+ann-stash-work",
        ];
        let absent = needed.into_iter().chain(staged).filter(|needed| !history.contains(needed));
        broken.extend(absent.map(|needed| format!("{needed} is gone")));
        if now.contains_key("repo/gone") {
            broken.push("her deletion is undone".into());
        }
        broken
    }
}

/// With fixed times, no editor, and no way to another machine.
fn command(dir: &Dir, program: &str) -> std::process::Command {
    let mut command = dir.command(program);
    let date = "2001-01-01T00:00Z";
    command.envs([
        ("GIT_AUTHOR_DATE", date),
        ("GIT_COMMITTER_DATE", date),
        ("GIT_EDITOR", ":"),
        ("GIT_PAGER", "cat"),
    ]);
    command.env("GIT_ALLOW_PROTOCOL", "file").env("FILTER_BRANCH_SQUELCH_WARNING", "1");
    command
}

fn difference(one: &impl std::fmt::Debug, other: &impl std::fmt::Debug) -> String {
    let [one, other] =
        [format!("{one:#?}"), format!("{other:#?}")].map(|text| text.replace("\\n", "\n"));
    let only = |sign, one: &str, other: &str| -> String {
        one.lines()
            .filter(|line| !other.lines().any(|known| known == *line))
            .map(|line| format!("\n{sign}{line}"))
            .take(8)
            .collect()
    };
    let lines = only('-', &one, &other) + &only('+', &other, &one);
    if lines.is_empty() { format!("{one}\n{other}") } else { lines }
}

#[test]
fn any_command_line_is_as_in_plain_git_can_be_undone_and_keeps_the_rule() {
    let seeds = std::env::var("INTERLOCK_TEST_GIT_SEEDS").unwrap_or_else(|_| "0..2".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (vocabulary, mut counts, mut failures) =
        (Vocabulary::of(&repository()), BTreeMap::new(), 0);
    for seed in crate::support::share_of(first.parse().unwrap()..end.parse().unwrap()) {
        let (world, mut random) = (World::new(seed), fastrand::Rng::with_seed(seed));
        for _ in 0..LINES_PER_SEED {
            let line = vocabulary.line(&mut random);
            *counts.entry("lines").or_default() += 1;
            for failure in
                [world.check_unnamed(&line, &mut counts), world.check_named(&line, &mut counts)]
            {
                if let Err(failure) = failure {
                    println!("seed {seed}: {line} {failure}\n");
                    failures += 1;
                }
            }
        }
    }
    println!("{counts:?}");
    assert_eq!(failures, 0);
    assert!(
        ["changed something", "refused", "rolled back"]
            .iter()
            .all(|kind| counts.contains_key(kind)),
        "{counts:?}"
    );
}
