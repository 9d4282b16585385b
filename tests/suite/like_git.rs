//! `commit`, `apply`, `land` and checkpoints give the same trees, index and files as real Git.
//!
//! Each case makes the same checkout twice, uses Interlock in one and Git in the other, and compares.

use crate::support::{Dir, Run as _, sandbox, skip};

/// Fills the repository `origin`. Its `dos.txt` is stored with CRLF, before any attribute says more.
const ORIGIN: &str = r#"
    git init -q $INIT origin; cd origin; mkdir app lib far
    for file in top.txt app/a.txt app/key.secret lib/b.txt lib/gone.txt lib/other.txt far/c.txt; do
        printf '%s\n' '$Id$' one two three four five six seven eight nine > $file
    done
    printf 'one\r\ntwo\r\nthree\r\n' > app/dos.txt
    ln -s b.txt lib/link; ln -s b.txt lib/still; echo true > lib/run.sh; chmod +x lib/run.sh
    git add -A; git commit -qm first
    if [ -n "$ATTRIBUTES" ]; then
        echo "$ATTRIBUTES" > .gitattributes; git add .gitattributes; git commit -qm attributes
    fi
    cd ..
"#;

/// Changes files in every way that Git records, whatever form they have on disk.
const CHANGE: &str = r#"
    sed -i 's/two/changed/; s/gjb/punatrq/' app/a.txt app/key.secret app/dos.txt lib/b.txt
    printf 'new\nfile\n' > app/new.secret; printf 'new\r\nfile\r\n' > lib/new.txt
    rm lib/gone.txt; chmod +x lib/b.txt
    if [ "$(git config core.fileMode)" = true ]; then chmod -x lib/run.sh; fi
    if [ -L lib/link ]; then ln -sfn new.txt lib/link; else printf new.txt > lib/link; fi
    if [ -L lib/link ]; then ln -s b.txt lib/added; fi
"#;

/// Changes whose outcome in `git apply` depends on Git's version: new attributes together with a file
/// that they are for, and an edit of an executable whose mode is not trusted.
const MORE: &str = r"
    echo '*.bat eol=crlf' > lib/.gitattributes; printf 'a\r\nb\r\n' > lib/x.bat
    chmod -x lib/run.sh; echo true >> lib/run.sh";

/// Everything that must be alike. The status comes first, since it settles racy entries.
const STATE: &str = r"
    git status --porcelain; git ls-tree -r HEAD; git ls-files --stage -t
    find . -name .git -prune -o -type l -printf '%p -> %l\n' -o -type f -printf '%p %m\n' | sort
    find . -name .git -prune -o -type f -print | sort | xargs tail -n +1 | cat -A
";

const ROT13: &str = "git config --global filter.rot.clean 'tr a-z n-za-m'; git config --global filter.rot.smudge 'tr a-z n-za-m'";
const CLONE: &str = "git clone -q origin work";

#[derive(Clone, Copy, Default)]
struct Setup {
    /// The options of `git init`.
    init: &'static str,
    attributes: &'static str,
    /// Runs before `origin` is made.
    before: &'static str,
    /// Makes the checkout `work` from `origin`.
    checkout: &'static str,
}

impl Setup {
    fn make(self) -> Dir {
        let home = sandbox();
        let checkout = if self.checkout.is_empty() { CLONE } else { self.checkout };
        let mut script = sh(&home, &format!("{}\n{ORIGIN}\n{checkout}", self.before));
        script.env("INIT", self.init).env("ATTRIBUTES", self.attributes).ok();
        // Git reads again any file that is as new as the index, so both sides start without those.
        let work = home.at("work");
        let age = "git ls-files -z | xargs -0 touch -ch -d '1 minute ago'; git update-index -q --refresh || :";
        sh(&work, age).ok();
        work
    }

    /// Runs each script in a checkout of its own, and compares what they leave.
    #[track_caller]
    fn compare(self, what: &str, ours: &str, gits: &str) {
        let [ours, gits] = [ours, gits].map(|script| {
            let work = self.make();
            sh(&work, script).ok();
            sh(&work, STATE).ok()
        });
        let only_in = |one: &str, other: &str| -> Vec<String> {
            one.lines()
                .filter(|line| !other.lines().any(|known| known == *line))
                .map(String::from)
                .collect()
        };
        let (extra, missing) = (only_in(&ours, &gits), only_in(&gits, &ours));
        assert!(
            ours == gits,
            "{what}: only Interlock has {extra:#?}, only Git {missing:#?}\n{ours}\n\n{gits}"
        );
    }

    fn check(self) {
        let change = r#"sh -ec "$CHANGE""#;
        let both = r#"sh -ec "$CHANGE $MORE""#;
        let gits_commit = format!("{both}; git add app lib; git commit -qm change");
        let own_commit = format!(
            "interlock --as ann edit --path app --path lib -- {both}; interlock --as ann commit -m change"
        );
        self.compare("commit", &own_commit, &gits_commit);
        let hook = r#"hooks=$(git rev-parse --git-path hooks); printf '#!/bin/sh\n' > $hooks/pre-commit; chmod +x $hooks/pre-commit"#;
        self.compare(
            "commit with a hook",
            &format!("{hook}; {both}; interlock commit -m change app lib"),
            &gits_commit,
        );

        // Where links are files, or attributes are only in the index, Git needs the index to apply it.
        let patch = format!(
            "{change}; git add app lib; git diff --cached --binary > ~/patch; git reset -q --hard"
        );
        self.compare(
            "apply",
            &format!("{patch}; interlock apply ~/patch"),
            &format!(
                "{patch}; git apply ~/patch || {{ git apply --index ~/patch; git reset -q; }}"
            ),
        );

        // Git refuses to merge into a file that its attributes make look modified.
        let normalize = "git diff --quiet || git commit -qam normalize";
        let meanwhile = "sed -i s/nine/later/ app/a.txt; git commit -qm later app/a.txt; echo mine >> lib/other.txt";
        let work = "sh -ec \"$CHANGE $MORE; git add app lib; git commit -qm work\"";
        self.compare(
            "land",
            &format!("{normalize}; interlock run --name job -- {work}; {meanwhile}; interlock land job"),
            &format!("{normalize}; git worktree add -qb job ~/job; (cd ~/job; {work}); {meanwhile}; git merge -q --no-edit job"),
        );

        let save = "id=$(interlock checkpoint save)";
        let discard = "git reset -q --hard; git clean -qfd";
        let some_staged = format!("{change}; git add app; echo more >> app/a.txt");
        let restore = "interlock checkpoint restore $id";
        self.compare(
            "restore changes",
            &format!("{some_staged}; {save}; {discard}; {restore}"),
            &some_staged,
        );
        self.compare(
            "restore HEAD",
            &format!("{save}; {some_staged}; {restore}"),
            &format!("{some_staged}; {discard}"),
        );
    }
}

fn sh(folder: &Dir, script: &str) -> std::process::Command {
    let mut command = folder.sh(&format!("set -e\n{script}"));
    command.env("CHANGE", CHANGE).env("MORE", MORE);
    command.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@1000000000 +0000")));
    command
}

macro_rules! cases {
    ($($name:ident { $($field:ident: $value:expr),* $(,)? })*) => {$(
        #[test]
        fn $name() {
            Setup { $($field: $value,)* ..Setup::default() }.check();
        }
    )*};
}

cases! {
    plain {}
    sha256 { init: "--object-format=sha256" }
    split_index_of_version_4 { before: "git config --global index.version 4; git config --global core.splitIndex true" }
    sparse_cone { checkout: "git clone -q origin work; git -C work sparse-checkout set --sparse-index app lib" }
    sparse_without_the_attributes_file {
        before: ROT13,
        attributes: "*.secret filter=rot",
        checkout: "git clone -q origin work; git -C work sparse-checkout set --no-cone /app/ /lib/",
    }
    clean_and_smudge_filter { before: ROT13, attributes: "*.secret filter=rot" }
    ident { attributes: "*.txt ident" }
    text { attributes: "*.txt text" }
    text_auto { attributes: "* text=auto" }
    eol_crlf { attributes: "*.txt eol=crlf" }
    text_auto_with_eol_crlf { attributes: "* text=auto eol=crlf" }
    autocrlf { before: "git config --global core.autocrlf true" }
    autocrlf_input { before: "git config --global core.autocrlf input" }
    merge_attributes { attributes: "b.txt -merge\na.txt merge=union" }
    no_symlinks { checkout: "git clone -q -c core.symlinks=false origin work" }
    no_file_modes { checkout: "git clone -q origin work; git -C work config core.fileMode false" }
    include_if_git_dir {
        before: "git config -f ~/extra core.autocrlf true; git config --global includeIf.gitdir:work/.path extra",
    }
    include_if_on_branch {
        before: "git config -f ~/extra core.eol crlf; git config --global includeIf.onbranch:main.path extra",
        attributes: "* text=auto",
    }
    bare { checkout: "git clone -q --bare origin bare.git; git -C bare.git worktree add -q ../work main" }
    dot_bare {
        checkout: "git clone -q --bare origin project/.bare; echo 'gitdir: ./.bare' > project/.git
                   git -C project worktree add -q main main; ln -s project/main work",
    }
}

#[test]
fn reftable() {
    if sandbox().sh("git init -q --ref-format=reftable probe").run().code() != Some(0) {
        return skip("this Git has no reftable");
    }
    Setup { checkout: "git clone -q --ref-format=reftable origin work", ..Setup::default() }
        .check();
}

#[test]
fn submodule() {
    let checkout = "git clone -q origin library; git -C library commit -q --allow-empty -m second
        git -C origin submodule -q add ../library sub; git -C origin commit -qm submodule
        git clone -q --recurse-submodules origin work";
    let setup = Setup { checkout, ..Setup::default() };
    setup.check();

    let older = "git -C sub checkout -q HEAD~";
    setup.compare(
        "commit",
        &format!("{older}; interlock commit -m older sub"),
        &format!("{older}; git commit -qm older sub"),
    );
    let work = "sh -ec 'git update-index --cacheinfo 160000,$(git -C ~/library rev-parse HEAD~),sub; git commit -qm older'";
    for setting in ["none", "all"] {
        let ignore = format!("git config submodule.sub.ignore {setting}");
        setup.compare(
            "land",
            &format!("interlock run --name job -- {work}; {ignore}; interlock land job"),
            &format!("git worktree add -qb job ~/job; (cd ~/job; {work}); {ignore}; git merge -q --no-ff --no-edit job; git submodule -q update"),
        );
    }
}
