//! Which lock each of Git's own subcommands needs.
//!
//! Safety rests on one prediction, by name alone: that a subcommand cannot touch the working tree.
//! One that can gets less than a bulk change only if all its options are known here.

use std::ffi::OsString;

use super::arguments::Arguments;
use super::need::{ConfigFile, Need, Reach, Work};

/// What a decision may depend on besides the command line. Asked only when it matters.
pub(super) trait Facts {
    fn has_hook(&self, name: &str) -> bool;
    /// Whether checking out `name` cannot be a request to make a tracking branch.
    fn is_branch_or_path(&self, name: &[u8]) -> bool;
    /// Whether there is a file at `path`, in the working tree.
    fn is_file(&self, path: &[u8]) -> bool;
    fn is_on(&self, key: &str) -> bool;
    fn bisects_without_checkout(&self) -> bool;
    fn current_branch_has_upstream(&self) -> bool;
}

/// They read or add objects, or are the far end of a connection.
const UNGUARDED: &str = "annotate archive blame bugreport bundle cat-file check-attr check-ignore \
    check-mailmap check-ref-format cherry clone column commit-graph commit-tree count-objects \
    credential credential-cache credential-cache--daemon credential-store diagnose diff-files \
    diff-index diff-tree fast-export fetch-pack fmt-merge-msg for-each-ref format-patch \
    fsck fsck-objects fsmonitor--daemon get-tar-commit-id grep hash-object help index-pack \
    interpret-trailers log ls-files ls-remote ls-tree mailinfo mailsplit merge-base merge-tree mktag \
    mktree multi-pack-index name-rev pack-objects pack-refs patch-id pickaxe prune prune-packed \
    range-diff receive-pack remote-ext remote-fd repack rev-list rev-parse \
    shortlog show show-branch show-index show-ref stripspace unpack-file \
    unpack-objects update-server-info upload-archive upload-pack var verify-commit \
    verify-pack verify-tag version";

/// The same, or long-lived tools. Not every Git has them, so an alias may have the name.
const UNGUARDED_IF_INSTALLED: &str = "backfill citool cola credential-manager daemon dag diff-pairs \
    gui http-backend http-fetch http-push imap-send instaweb last-modified pack-redundant \
    remote-ftp remote-ftps remote-http remote-https repo request-pull send-email shell \
    web--browse webui whatchanged";

/// They may move refs, under Git's own locks.
const REFS_ONLY: &str = "fast-import gc send-pack update-ref";

const LISTS_REFS: &str = "-l --list -a --all -r --remotes -v --verbose -n -i --ignore-case --contains \
    --no-contains --merged --no-merged --points-at --show-current --sort --format --color --no-color";

pub(super) const COMMIT_VALUES: &str = "-m -F -c -C -t -S? -u? --message --file --author --date --reedit-message --reuse-message \
    --fixup --squash --trailer --template --cleanup --pathspec-from-file";
pub(super) const STRATEGY: &str = "-s -X -m -F -S? --strategy --strategy-option --message --file";
pub(super) const STASH_VALUES: &str = "-m --message --pathspec-from-file";

pub(super) fn is_listed(list: &str, name: &[u8]) -> bool {
    list.split(' ').any(|listed| listed.as_bytes() == name)
}

/// Whether the built-in takes no lock, whatever its arguments.
pub(super) fn never_locks(name: &[u8]) -> bool {
    is_listed(UNGUARDED, name)
        || is_listed(REFS_ONLY, name)
        || is_listed("status diff describe difftool", name)
}

/// `None` for a name that is not built into every Git.
pub(super) fn built_in(name: &[u8], words: &[OsString], facts: &impl Facts) -> Option<Need> {
    let scan = |valued: &str| Arguments::scan(words, valued);
    let tree = || Need::from(Work::Tree(Reach::Submodules));
    let unless = |harmless: bool, need: Need| if harmless { Need::default() } else { need };
    let need = match name {
        _ if overwrites_a_file(name, words, facts) => Work::Tree(Reach::None).into(),
        _ if is_listed(UNGUARDED, name) => return Some(Need::default()),
        _ if is_listed(REFS_ONLY, name) => Need::refs_unless(false),
        b"status" | b"difftool" => Work::Status.into(),
        b"diff"
            if words.first().is_some_and(|word| {
                word == "--cached" || word == "--staged" || word == "--no-index"
            }) =>
        {
            Work::Status.into()
        }
        b"diff" => Work::Diff.into(),
        b"describe" => unless(!scan("").mentions("--dirty --broken"), Work::Diff.into()),

        b"add" | b"stage" | b"write-tree" => Work::Index.into(),
        b"update-index" => {
            Need::from(Work::Index).and_input_if(scan("").mentions("--stdin --index-info"))
        }
        b"commit" => commit(words, facts),
        b"checkout" => {
            checkout(&scan("-b -B -t? --orphan --conflict --pathspec-from-file"), "-b", facts)
        }
        b"switch" => checkout(
            &scan("-c -C -t? --create --force-create --orphan --conflict"),
            "-c --create",
            facts,
        ),
        b"restore" => {
            let arguments = scan("-s --source --conflict --pathspec-from-file");
            if arguments.has("-S --staged")
                && arguments.is_plain("-S --staged -s --source -q --quiet -p --patch")
            {
                Work::Index.into()
            } else {
                tree()
            }
        }
        b"reset" if scan("").is_plain("--soft --mixed -q --quiet -N -p --patch") => {
            Work::Index.into()
        }
        b"reset" => tree(),
        b"stash" => match words.first().and_then(|word| word.to_str()) {
            Some("list" | "show") => Need::default(),
            Some("create") => Work::Index.into(),
            // All worktrees share one list of stashes, whose numbers shift with every change.
            Some("drop" | "clear" | "store") => Need::default().and_config_if(true),
            _ => tree().and_config_if(true),
        },
        b"merge" | b"rebase" | b"cherry-pick" | b"revert" | b"am" => {
            // The options of `am` that take a value are others, and it may read its input.
            let arguments =
                scan("-C -p -S? --directory --exclude --include --whitespace --patch-format");
            let is_only =
                |option| words.len() == 1 && arguments.has(option) && arguments.is_plain(option);
            let starts = arguments.is_plain("-3 --3way -s --signoff -k --keep -q --quiet -p -C --directory --whitespace --keep-cr");
            match () {
                () if is_only("--show-current-patch") => Need::default(),
                () if is_only("--quit") => Work::Index.into(),
                () => tree().and_input_if(name == b"am" && starts && arguments.operands.is_empty()),
            }
        }
        b"pull" => tree().and_config_if(scan(STRATEGY).mentions("--set-upstream")),
        b"clean" => {
            let arguments = scan("-e --exclude");
            let is_plain =
                arguments.is_plain("-n --dry-run -f --force -d -x -X -q --quiet -e --exclude");
            let reach = if is_plain && arguments.count("-f --force") < 2 {
                Reach::None
            } else {
                Reach::All
            };
            unless(is_plain && arguments.has("-n --dry-run"), Work::Tree(reach).into())
        }
        b"mv" | b"rm" => {
            let arguments = scan("--pathspec-from-file");
            // Even a dry run takes `index.lock`.
            let is_plain = arguments
                .is_plain("-n --dry-run --cached -r -f --force -q --quiet --ignore-unmatch");
            if is_plain && arguments.mentions("-n --dry-run --cached") {
                Work::Index.into()
            } else {
                let sources = arguments.operands.len().saturating_sub(usize::from(name == b"mv"));
                Work::Tree(Reach::Within(
                    arguments.operands[..sources].iter().map(|path| path.to_vec()).collect(),
                ))
                .into()
            }
        }
        b"apply" => {
            apply(&scan("-p -C --exclude --include --whitespace --directory --build-fake-ancestor"))
        }
        b"read-tree" => {
            let arguments = scan("--prefix --index-output --exclude-per-directory");
            if arguments.is_plain("-m -i --reset --empty --prefix --index-output --aggressive -q") {
                Work::Index.into()
            } else {
                tree()
            }
        }
        b"checkout-index" => tree().and_input_if(scan("--prefix --stage").has("--stdin")),
        b"merge-file" => {
            let arguments = scan("-L");
            let is_plain = arguments.is_plain("-p --stdout -L -q --diff3 --ours --theirs --union");
            unless(is_plain && arguments.has("-p --stdout"), Work::Tree(Reach::None).into())
        }
        b"rerere" => unless(
            is_listed("status diff remaining gc clear", scan("").verb()),
            Work::Tree(Reach::None).into(),
        ),
        b"sparse-checkout" => {
            let arguments = scan("");
            unless(
                is_listed("list check-rules", arguments.verb()),
                tree().and_config_if(true).and_input_if(arguments.has("--stdin")),
            )
        }
        b"bisect" => {
            let arguments = scan("--term-old --term-new --term-good --term-bad");
            let harmless = match arguments.verb() {
                b"" | b"log" | b"terms" | b"help" | b"view" | b"visualize" => true,
                // Starting goes back to the branch where an earlier session began.
                b"start" | b"replay" | b"run" => false,
                _ => facts.bisects_without_checkout(),
            };
            unless(harmless, tree())
        }
        b"submodule" => match scan("").verb() {
            b"" | b"status" | b"summary" => Work::Status.into(),
            b"init" | b"sync" => Need::default().and_config_if(true),
            b"foreach" => tree(),
            b"update" => tree().and_config_if(scan("").mentions("--init")),
            _ => tree().and_config_if(true),
        },
        b"worktree" => {
            let arguments = scan("--reason --expire -b -B");
            match (arguments.verb(), arguments.operands.get(1)) {
                (b"" | b"list", _) => Need::default(),
                (b"remove" | b"move", Some(target)) => {
                    Need::from(Work::OtherTree(target.to_vec())).and_config_if(true)
                }
                _ => Need::default().and_config_if(true),
            }
        }
        b"mergetool" | b"filter-branch" | b"merge-index" | b"hook" | b"for-each-repo" => tree(),

        b"config" => config(words),
        b"branch" => branch(words),
        b"tag" => Need::refs_unless(scan("-n? --sort --format --points-at").is_plain(LISTS_REFS)),
        b"symbolic-ref" => {
            let arguments = scan("");
            Need::refs_unless(
                arguments.operands.len() < 2 && arguments.is_plain("-q --quiet --short"),
            )
        }
        b"reflog" => match scan("-n").verb() {
            b"expire" | b"delete" | b"drop" => Need::default().and_config_if(true),
            verb => Need::refs_unless(is_listed(" show list exists HEAD", verb)),
        },
        b"notes" => Need::refs_unless(is_listed(" list show get-ref", scan("--ref").verb())),
        b"replace" => Need::refs_unless(words.is_empty()),
        b"remote" => match scan("").verb() {
            b"update" | b"prune" => Need::refs_unless(false),
            verb => Need::default().and_config_if(!is_listed(" show get-url", verb)),
        },
        b"maintenance" => {
            Need::refs_unless(false).and_config_if(scan("--task --schedule").verb() != b"run")
        }
        b"init" | b"init-db" => Need::default()
            .and_config_if(scan("-b --initial-branch --template").operands.is_empty()),
        b"fetch" => {
            Need::refs_unless(false).and_config_if(scan("").mentions("--set-upstream --filter"))
        }
        b"push" => {
            let sets_upstream = scan("-o --push-option --repo").has("-u --set-upstream")
                || (facts.is_on("push.autosetupremote") && !facts.current_branch_has_upstream());
            Need::refs_unless(false).and_config_if(sets_upstream)
        }
        _ => return None,
    };
    let asks_for_help = matches!(words, [only] if only == "-h")
        || words.first().is_some_and(|word| word == "--help");
    let lists_paths = scan("--pathspec-from-file").value("--pathspec-from-file") == Some(b"-");
    Some(unless(asks_for_help, need.and_input_if(lists_paths)))
}

/// A `git-NAME` program, or a built-in that this release does not know.
pub(super) fn installed(name: &[u8], words: &[OsString]) -> Need {
    let verb = Arguments::scan(words, "").verb();
    let lfs_reads = " clean env fetch filter-process lock locks logs ls-files pointer push smudge status version";
    if is_listed(UNGUARDED_IF_INSTALLED, name) || (name == b"lfs" && is_listed(lfs_reads, verb)) {
        return Work::Status.into();
    }
    if is_listed("refs replay", name) {
        return Need::refs_unless(false);
    }
    Work::Tree(Reach::Submodules).into()
}

/// Whether a command that otherwise only reads is told to write over a file of the working tree.
fn overwrites_a_file(name: &[u8], words: &[OsString], facts: &impl Facts) -> bool {
    let valued = if name == b"archive" { "-o --output" } else { "--output" };
    let arguments = Arguments::scan(words, valued);
    let targets = match name {
        b"bundle" if arguments.verb() == b"create" => {
            Vec::from_iter(arguments.operands.get(1).copied())
        }
        b"interpret-trailers" if arguments.mentions("--in-place") => arguments.operands.clone(),
        _ if never_locks(name) && name != b"status" => Vec::from_iter(arguments.value(valued)),
        _ => Vec::new(),
    };
    targets.into_iter().any(|path| facts.is_file(path))
}

fn commit(words: &[OsString], facts: &impl Facts) -> Need {
    let arguments = Arguments::scan(words, COMMIT_VALUES);
    let skips_checks = arguments.has("-n --no-verify")
        && !arguments.mentions("--verify")
        && !arguments.mentions("--no-verbose");
    let hooks = [
        ("pre-commit", !skips_checks),
        ("commit-msg", !skips_checks),
        ("prepare-commit-msg", true),
        ("post-commit", true),
        ("post-rewrite", arguments.mentions("--amend")),
    ];
    let hooked = !arguments.has("--dry-run")
        && hooks.iter().any(|&(hook, runs)| runs && facts.has_hook(hook));
    let work = if hooked { Work::Tree(Reach::None) } else { Work::Index };
    Need::from(work).and_input_if(arguments.value("-F --file") == Some(b"-"))
}

fn checkout(arguments: &Arguments<'_>, create: &str, facts: &impl Facts) -> Need {
    let creates = arguments.mentions("-b -B -c -C --create --force-create");
    let tracks = arguments.mentions("-t --track")
        || match arguments.operands[..] {
            [] => creates && facts.is_on("branch.autosetupmerge"),
            [name] if !creates => {
                arguments.separator != Some(0)
                    && !arguments.mentions("-d --detach -p --patch")
                    && !facts.is_branch_or_path(name)
            }
            _ => creates,
        };
    let stays = arguments.has(create)
        && arguments.operands.is_empty()
        && arguments.is_plain(&format!("{create} -q --quiet -t --track --no-track"));
    Need::from(if stays { Work::Index } else { Work::Tree(Reach::Submodules) })
        .and_config_if(tracks)
}

fn apply(arguments: &Arguments<'_>) -> Need {
    let reports =
        ["--check", "--stat", "--numstat", "--summary"].iter().any(|option| arguments.has(option));
    let is_plain = arguments.is_plain(
        "--check --stat --numstat --summary --cached -R --reverse -v --verbose -p -z --recount --unidiff-zero --whitespace",
    );
    let work = match () {
        () if reports && is_plain => return Need::default(),
        () if arguments.has("--cached") && is_plain => Work::Index,
        // A patch can name any file, also one in a nested checkout, but Git refuses a submodule's.
        () => Work::Tree(Reach::Submodules),
    };
    Need::from(work)
        .and_input_if(arguments.operands.is_empty() || arguments.operands.contains(&&b"-"[..]))
}

fn config(words: &[OsString]) -> Need {
    let verb = words
        .first()
        .and_then(|word| word.to_str())
        .filter(|word| !word.starts_with('-') && !word.contains('.'));
    let valued = "-f -t --file --blob --type --default --comment --value --url";
    let arguments = Arguments::scan_leading(&words[usize::from(verb.is_some())..], valued);
    let writes = match verb {
        Some(verb) => !matches!(verb, "get" | "list" | "edit"),
        None => {
            arguments.mentions("--add --replace-all --unset-all --rename-section --remove-section")
                || (arguments.operands.len() > 1
                    && !arguments.mentions("--get-all --get-regexp --get-urlmatch --get-colorbool"))
        }
    };
    let file = match arguments.value("-f --file") {
        Some(file) => ConfigFile::Named(file.to_vec()),
        None if arguments.has("--global") => ConfigFile::User,
        None => ConfigFile::Repository,
    };
    Need { config: writes.then_some(file), ..Need::default() }
}

fn branch(words: &[OsString]) -> Need {
    let arguments = Arguments::scan(words, "-u -t? --set-upstream-to --sort --format --points-at");
    let lists = arguments.mentions(
        "-l --list --contains --no-contains --merged --no-merged --points-at --show-current",
    );
    let changes = arguments
        .mentions("-d -D -m -M -c -C -u --delete --move --copy --set-upstream-to --unset-upstream");
    Need::refs_unless(arguments.is_plain(LISTS_REFS))
        .and_config_if(changes || (!lists && !arguments.operands.is_empty()))
}
