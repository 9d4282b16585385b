use super::*;
use crate::guard::git::need::ConfigFile;

#[derive(Clone, Default)]
struct Fake {
    hooks: &'static str,
    on: &'static str,
}

impl Facts for Fake {
    fn has_hook(&self, name: &str) -> bool {
        subcommands::is_listed(self.hooks, name.as_bytes())
    }
    fn is_branch_or_path(&self, name: &[u8]) -> bool {
        subcommands::is_listed("main . -", name)
    }
    fn is_file(&self, path: &[u8]) -> bool {
        path == b"f"
    }
    fn is_on(&self, key: &str) -> bool {
        self.on == key
    }
    fn bisects_without_checkout(&self) -> bool {
        self.on == "BISECT_HEAD"
    }
    fn current_branch_has_upstream(&self) -> bool {
        false
    }
}

impl Context for Fake {
    fn meaning(&self, name: &[u8]) -> Meaning {
        let alias = match name {
            b"co" => "checkout",
            b"back" => "-c core.quotepath=off co",
            b"nuke" => "reset '--hard'",
            b"st" => "status -s",
            b"loop" => "loop",
            b"lg" => "!git log --format='%h > %s' | less -R",
            b"fn" => "!f() { git log \"$@\" 2>/dev/null | head; }; f",
            b"changes" => "!git diff | cat",
            b"elsewhere" => "!git -C .. diff",
            b"br" => "!git branch",
            b"any" => "!f() { git branch $1; }; f",
            b"save" => "!git log > notes",
            b"sub" => "!echo \"$(git reset --hard)\"",
            b"up" => "!git fetch && git rebase",
            b"sync" => "!git fetch --prune && git log",
            b"wipe" => "!git reset --hard && git clean -f -fd",
            b"view" => "!gitk --all &",
            b"sorted" => "!git ls-files | sort -o list",
            b"gui" | b"lfs" | b"absorb" => return Meaning::Program,
            b"mine" => return Meaning::Unguarded,
            b"rset" => return Meaning::Guess,
            _ => return Meaning::Nothing,
        };
        Meaning::Alias(alias.into())
    }
    fn with_globals(&self, _: &[OsString]) -> Self {
        self.clone()
    }
}

fn need_in(context: &Fake, line: &str) -> Need {
    let words = shell_alias::split(line.as_bytes()).unwrap();
    CommandLine::parse(&words).map_or_else(Need::default, |line| classify(&line, context))
}

fn need(line: &str) -> Need {
    need_in(&Fake::default(), line)
}

#[track_caller]
fn all(lines: &str, work: Work, config: bool) {
    for line in lines.split(',') {
        let found = need(line);
        assert_eq!((&found.work, found.config.is_some()), (&work, config), "git {line}");
    }
}

#[test]
fn commands_that_rewrite_the_tree() {
    let lines = "switch main, checkout -, checkout -- ., checkout main -- a, switch -c x -f, switch --orphan x, \
        checkout -B x, checkout -b x -f, switch --detach v1, restore a, restore -SW a, restore --staged --wor a, \
        restore --staged --no-staged a, restore -s --staged a, restore -- --staged, reset --hard, reset --har, \
        reset HEAD --k, reset --new, apply --check --new p, switch -c x --new, merge x, merge -m --quit x, merge --q, rebase --abort, \
        pull, cherry-pick a, revert a, am x, apply p, apply --3way p, apply --stat --apply p, apply --check --no-check p, \
        read-tree -mu HEAD, checkout-index -a, bisect start, bisect good, submodule update, submodule foreach x, \
        mergetool, -C a -c b=c --git-dir d --work-tree=e --no-pager reset --hard, -C status switch main";
    all(lines, Work::Tree(Reach::Submodules), false);
    let tracking = "switch remote-only, checkout -b x origin/x, switch -t origin/x, submodule update --init, \
        submodule add u, stash, stash -u, stash pop, stash -m list, sparse-checkout set a, pull --set-upstream o b";
    all(tracking, Work::Tree(Reach::Submodules), true);
}

#[test]
fn only_some_commands_reach_nested_repositories() {
    all(
        "clean -fdx, clean -f -e -n, clean -fen, merge-file a b c, rerere, diff --output=f, archive -o f HEAD",
        Work::Tree(Reach::None),
        false,
    );
    all(
        "clean -ffd, clean -fxf, clean --force -f, clean --for --for, clean -n --no-dry-run -f, clean -n --new, wipe",
        Work::Tree(Reach::All),
        false,
    );
    all("mv a b, rm -r a, rm -- a", Work::Tree(Reach::Within(vec![b"a".to_vec()])), false);
    all("worktree remove -f w, worktree move w elsewhere", Work::OtherTree(b"w".to_vec()), true);
}

#[test]
fn commands_that_write_the_index() {
    let lines = "add -A, commit -am x, commit -m -h, reset, reset --soft HEAD~, reset -- --hard, restore --staged a, \
        rm --cached a, rm -n a, apply --cached p, read-tree HEAD, update-index a, write-tree, switch -c x, \
        checkout -qb x, switch --create=x, stash create, rebase --quit";
    all(lines, Work::Index, false);
}

#[test]
fn commands_that_write_config() {
    let lines = "config a.b c, config set a.b c, config --unset a.b, config a.b -1, branch x, branch -d x, \
        branch -u o/x, remote add o u, push -u o x, worktree add -b x d, worktree prune, submodule init, stash drop, init";
    all(lines, Work::Neither, true);
    assert_eq!(need("config --global a.b c").config, Some(ConfigFile::User));
    assert_eq!(need("config -f x a.b c").config, Some(ConfigFile::Named(b"x".to_vec())));
}

#[test]
fn commands_that_take_no_lock() {
    let lines = ", --version, --help reset, -C, reset -h, switch --help, co --help, log -p, rev-parse HEAD, fetch, push, \
        clone u, gc, hash-object -w a, config a.b, config --get a.b c, config get a.b, config -l, config --type bool a.b, \
        branch, branch -avv, branch --merged main, branch --list x, remote -v, remote show o, tag v1, stash list, \
        stash show -p, worktree list, clean -nff, apply --check p, merge-file -p a b c, rerere diff, bisect log, \
        am --show-current-patch, sparse-checkout list, describe, init elsewhere, typo, mine";
    all(lines, Work::Neither, false);
    all("status, diff --cached, submodule, difftool, gui, lfs ls-files", Work::Status, false);
    all("diff, diff HEAD -- --cached, describe --dirty", Work::Diff, false);
}

#[test]
fn only_a_plain_read_goes_without_a_look_at_the_refs() {
    for line in
        ["fetch", "push", "gc", "tag -d v1", "branch --new", "remote prune o", "reflog new", "sync"]
    {
        assert!(need(line).drops_refs && need(line).takes_no_lock(), "{line}");
    }
    for line in
        ["tag", "tag -l v*", "branch -avv", "reflog", "remote -v", "symbolic-ref --short HEAD"]
    {
        assert!(!need(line).drops_refs && need(line).takes_no_lock(), "{line}");
    }
}

#[test]
fn a_commit_is_a_bulk_change_when_a_hook_will_run() {
    let work = |hooks, line| need_in(&Fake { hooks, on: "" }, line).work;
    for line in ["commit", "commit -m -n", "commit -mn", "commit -n --verify", "commit -uno"] {
        assert_eq!(work("pre-commit", line), Work::Tree(Reach::None), "{line}");
    }
    for line in ["commit -n", "commit -anm x", "commit --no-verify", "commit --dry-run"] {
        assert_eq!(work("pre-commit", line), Work::Index, "{line}");
    }
    assert_eq!(work("post-commit", "commit -n"), Work::Tree(Reach::None));
    assert_eq!(work("post-rewrite", "commit"), Work::Index);
    assert_eq!(work("post-rewrite", "commit --amend"), Work::Tree(Reach::None));
}

#[test]
fn the_repository_can_change_what_a_command_does() {
    let with = |on, line| need_in(&Fake { hooks: "", on }, line);
    assert!(with("push.autosetupremote", "push").config.is_some());
    assert!(with("branch.autosetupmerge", "switch -c x").config.is_some());
    assert!(with("BISECT_HEAD", "bisect good").takes_no_lock());
}

#[test]
fn aliases_are_followed() {
    all("co main, back main, nuke", Work::Tree(Reach::Submodules), false);
    all("co -b x", Work::Index, false);
    all("st, lg, fn x, br, view, elsewhere", Work::Status, false);
    all("changes", Work::Diff, false);
}

#[test]
fn what_is_not_understood_is_assumed_to_write() {
    all(
        "absorb, lfs checkout, rset, loop, up, save, sub, br -D x, any, sorted",
        Work::Tree(Reach::Submodules),
        false,
    );
}

#[test]
fn writers_that_consume_their_input_are_known() {
    for line in [
        "apply",
        "apply --cached -",
        "am -3",
        "commit -F -",
        "update-index --stdin",
        "add --pathspec-from-file=-",
    ] {
        assert!(need(line).reads_input, "{line}");
    }
    for line in
        ["apply p", "am --continue", "am -s p", "am --new", "commit -m -", "add -p", "switch main"]
    {
        assert!(!need(line).reads_input, "{line}");
    }
}
