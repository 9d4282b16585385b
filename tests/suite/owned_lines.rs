//! Random work by four actors and the user in one file, beside a model that knows every line's author.
//!
//! `INTERLOCK_TEST_SEEDS=FIRST..END` runs other seeds than the usual few.

use crate::support::*;

const ACTORS: [&str; 4] = ["ann", "bob", "cy", "di"];
/// Edits with an editor, unknown to Interlock.
const USER: &str = "";

/// A line that is in at least one of the file's three versions.
#[derive(Clone)]
struct Line {
    text: String,
    /// Of whatever differs between the three.
    author: &'static str,
    in_head: bool,
    in_index: bool,
    on_disk: bool,
}

struct Model {
    repo: Dir,
    random: fastrand::Rng,
    actors: &'static [&'static str],
    lines: Vec<Line>,
    path: String,
    /// Who has moved the file and not committed that.
    mover: Option<&'static str>,
    story: Vec<String>,
}

impl Line {
    fn is_changed(&self) -> bool {
        self.in_head != self.on_disk || self.in_head != self.in_index
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let line = |number: usize| Line {
            text: if number % 3 == 2 { "}".into() } else { format!("base {number}") },
            author: USER,
            in_head: true,
            in_index: true,
            on_disk: true,
        };
        let model = Self {
            repo: repository(),
            random: fastrand::Rng::with_seed(seed),
            actors: &ACTORS[..2 + seed as usize % 3],
            lines: (0..9).map(line).collect(),
            path: "code".into(),
            mover: None,
            story: vec![format!("seed {seed}")],
        };
        model.repo.write("code", model.text(|line| line.on_disk));
        model.repo.sh("git add . && git commit -qm code").ok();
        model
    }

    fn text(&self, has: impl Fn(&Line) -> bool) -> String {
        self.lines.iter().filter(|line| has(line)).map(|line| format!("{}\n", line.text)).collect()
    }

    fn update(&mut self, authors: &[&str], change: impl Fn(&mut Line)) {
        self.lines.iter_mut().filter(|line| authors.contains(&line.author)).for_each(change);
        self.lines.retain(|line| line.in_head || line.in_index || line.on_disk);
    }

    fn run(&mut self, actor: &str, command: &str) -> Outcome {
        self.story.push(format!("{actor}: {command}"));
        self.repo.by(actor, command).run()
    }

    fn step(&mut self) {
        let actor = self.actors[self.random.usize(..self.actors.len())];
        match (self.random.u8(..24), self.mover) {
            (0..10, _) => self.edit(actor),
            (10..12, _) => self.edit(USER),
            (12..14, _) | (14..18, Some(_)) => self.commit_own(actor),
            (_, Some(mover)) => self.commit_own(mover),
            (14..16, _) => self.add(actor),
            (16..18, _) => self.commit_staged(actor),
            (18, _) => self.commit_all(actor),
            (19, _) => self.stage_some(),
            (20, _) => self.commit_plainly(),
            (21, _) => self.stash(actor),
            (22, _) => self.stash(USER),
            _ => self.rename(actor),
        }
        self.check();
    }

    /// Adds, removes or replaces a line that is nobody else's.
    fn edit(&mut self, author: &'static str) {
        let before = self.lines.clone();
        let mut place = self.random.usize(..=self.lines.len());
        // A removed line stands after what has replaced it, and before what was added beside it.
        place += self.lines[place..].iter().take_while(|line| !line.on_disk).count();
        let unique = format!("{author} {}", self.story.len());
        let is_free = |line: &Line| !line.is_changed() || line.author == author;
        let (removes, added) = match self.random.u8(..6) {
            0 if self.lines.get(place).is_some_and(is_free) => (true, vec![]),
            1 if self.lines.get(place).is_some_and(is_free) => (true, vec![unique]),
            2 | 3 => (false, vec![unique, "}".into()]),
            4 if author != USER => (false, vec!["}".into()]),
            _ => (false, vec![unique]),
        };
        let next = self.lines[place..].iter().filter(|line| line.on_disk).nth(usize::from(removes));
        let first = if removes { &self.lines[place].text } else { &added[0] };
        let has_dead_twin =
            |text: &String| self.lines.iter().any(|line| !line.on_disk && line.text == *text);
        // Interlock sees the user's edits only in sum, so not which line has replaced which.
        let mut around = self.lines.iter().take(place + 3).skip(place.saturating_sub(2));
        let is_blurred = author == USER
            && around.any(|line| {
                line.author == USER && line.in_head != line.on_disk && (removes || !line.on_disk)
            });
        // No diff can tell which of two equal neighbours has come or gone, or has come back.
        if is_blurred
            || next.is_some_and(|next| next.text == *first)
            || (added.len() == 1 && has_dead_twin(&added[0]))
            || (removes && author == USER && first == "}")
        {
            return;
        }
        if removes {
            (self.lines[place].on_disk, self.lines[place].author) = (false, author);
        }
        let new = |text| Line { text, author, in_head: false, in_index: false, on_disk: true };
        self.lines.splice(place..place, added.into_iter().map(new));
        self.update(&[], |_| {});
        let text = self.text(|line| line.on_disk);
        if text == self.text(|line| line.in_head)
            && self.lines.iter().any(|line| line.in_head != line.on_disk)
        {
            self.lines = before;
            return;
        }
        self.story.push(format!("{author} writes {}", text.replace('\n', "|")));
        if author == USER {
            self.repo.write(&self.path, text);
        } else {
            self.repo.home().write("next", text);
            self.repo.edit_as(author, &self.path, &format!("cat ../next > {}", self.path));
        }
    }

    fn commit_own(&mut self, actor: &'static str) {
        let outcome = self.run(actor, "commit -m own");
        let has_changes =
            self.lines.iter().any(|line| line.author == actor && line.in_head != line.on_disk);
        match self.mover {
            Some(mover) if mover != actor && has_changes => {
                assert!(outcome.fails(73, "conflict").contains(&format!("{mover} has moved")));
            }
            mover if has_changes || mover == Some(actor) => {
                assert_eq!(outcome.code(), Some(0), "{outcome:?}\n{}", self.story.join("\n"));
                self.update(&[actor], |line| {
                    (line.in_head, line.in_index) = (line.on_disk, line.on_disk)
                });
                self.mover = None;
            }
            _ => assert_eq!(outcome.code(), Some(65), "{outcome:?}\n{}", self.story.join("\n")),
        }
    }

    /// Guarded Git takes the changes of no known actor too.
    fn add(&mut self, actor: &'static str) {
        self.run(actor, "git add -A").ok();
        self.update(&[actor, USER], |line| line.in_index = line.on_disk);
    }

    fn commit_staged(&mut self, actor: &'static str) {
        self.run(actor, "git commit -q --allow-empty -m staged").ok();
        self.update(&[actor, USER], |line| line.in_head = line.in_index);
    }

    fn commit_all(&mut self, actor: &'static str) {
        self.run(actor, "git commit -qa --allow-empty -m all").ok();
        self.update(&[actor, USER], |line| {
            (line.in_head, line.in_index) = (line.on_disk, line.on_disk)
        });
    }

    /// As `git add -p` does, for the hunks in one part of the file.
    fn stage_some(&mut self) {
        let is_boundary = |place: &usize| {
            self.lines.get(*place).is_none_or(|line| !line.is_changed() && line.text != "}")
        };
        let mut ends = [0, 0].map(|_| self.random.usize(..=self.lines.len()));
        ends.sort_unstable();
        let [start, end] = ends.map(|end| (end..).find(is_boundary).unwrap());
        self.lines[start..end].iter_mut().for_each(|line| line.in_index = line.on_disk);
        self.update(&[], |_| {});
        let text = self.text(|line| line.in_index);
        self.story.push(format!("the user stages {}", text.replace('\n', "|")));
        self.repo.home().write("next", text);
        let blob = self.repo.git("hash-object -w ../next");
        self.repo.git(&format!("update-index --cacheinfo 100644,{blob},{}", self.path));
    }

    fn commit_plainly(&mut self) {
        self.story.push("the user commits".into());
        self.repo.git("commit -q --allow-empty -m plain");
        self.update(&[&ACTORS[..], &[USER]].concat(), |line| line.in_head = line.in_index);
    }

    fn stash(&mut self, actor: &'static str) {
        let authors =
            if actor == USER { [&ACTORS[..], &[USER]].concat() } else { vec![actor, USER] };
        if !self
            .lines
            .iter()
            .any(|line| authors.contains(&line.author) && line.in_head != line.on_disk)
        {
            return;
        }
        self.run(actor, "git stash -q").ok();
        let rest = self
            .text(|line| if authors.contains(&line.author) { line.in_head } else { line.on_disk });
        assert_eq!(self.repo.read(&self.path), rest, "{}", self.story.join("\n"));
        if self.random.bool() {
            self.run("", "status").ok();
        }
        let popped = self.run(actor, "git stash pop -q");
        assert_eq!(popped.code(), Some(0), "{popped:?}\n{}", self.story.join("\n"));
        self.update(&authors, |line| line.in_index = line.in_head);
    }

    fn rename(&mut self, actor: &'static str) {
        self.story.push("the user unstages".into());
        self.repo.git("reset -q");
        self.update(&[&ACTORS[..], &[USER]].concat(), |line| line.in_index = line.in_head);
        let (old, new) = (self.path.clone(), format!("code{}", self.story.len()));
        match self.random.bool() {
            true => self.run(actor, &format!("git mv {old} {new}")).ok(),
            false => {
                self.run(actor, &format!("edit --path {old} --path {new} -- mv {old} {new}")).ok()
            }
        };
        (self.path, self.mover) = (new, Some(actor));
    }

    fn check(&self) {
        let mut versions =
            vec![("disk", self.repo.read(&self.path), self.text(|line| line.on_disk))];
        if self.mover.is_none() {
            let show = |name: &str| {
                self.repo
                    .command("git")
                    .arg("show")
                    .arg(format!("{name}:{}", self.path))
                    .run()
                    .stdout
            };
            versions.push(("HEAD", show("HEAD"), self.text(|line| line.in_head)));
            versions.push(("index", show(""), self.text(|line| line.in_index)));
        }
        for (name, found, expected) in versions {
            let [found, expected] = [found, expected].map(|text| text.replace('\n', "|"));
            assert_eq!(found, expected, "{name}, after\n{}", self.story.join("\n"));
        }
    }

    /// Everyone commits, and the user comes last.
    fn finish(mut self) {
        for actor in self.mover.into_iter().chain(self.actors.iter().copied()) {
            self.commit_own(actor);
            self.check();
        }
        self.commit_all(ACTORS[0]);
        self.check();
        assert_eq!(self.repo.git("diff HEAD"), "", "{}", self.story.join("\n"));
    }
}

#[test]
fn each_commit_holds_exactly_its_authors_lines() {
    let seeds = std::env::var("INTERLOCK_TEST_SEEDS").unwrap_or_else(|_| "0..12".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in crate::support::share_of(first.parse().unwrap()..end.parse().unwrap()) {
        let mut model = Model::new(seed);
        (0..40).for_each(|_| model.step());
        model.finish();
    }
}
