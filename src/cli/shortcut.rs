//! Reads the plainest calls of the busiest commands. Setting up the full parser would be a tenth of
//! their time.

use std::ffi::OsString;

use super::agents::Hook;
use super::arguments::{Body, Bulk, Edit, Subcommand};
use super::files::Apply;
use super::state::{Lock, Once};
use super::update::Update;
use crate::agents::Agent;

/// `None` leaves the call to the full parser.
pub(super) fn parse(words: &[OsString]) -> Option<Subcommand> {
    let body = |words| Some(Body { hold: false, command: command(words)? });
    match (words.get(1)?.to_str()?, &words[2..]) {
        ("edit", rest) => Some(Subcommand::Edit(Edit { body: body(rest)?, ..Edit::default() })),
        ("bulk", rest) => Some(Subcommand::Bulk(Bulk { body: body(rest)?, ..Bulk::default() })),
        ("lock", [lock, rest @ ..]) => {
            Some(Subcommand::Lock(Lock::plain(&[name(lock)?], command(rest)?)))
        }
        ("once", [key, rest @ ..]) => {
            Some(Subcommand::Once(Once::plain(name(key)?, command(rest)?)))
        }
        ("hook", [agent]) => Some(Subcommand::Hook(Hook { agent: Agent::named(agent.to_str()?)? })),
        ("apply", [flag, rest @ ..]) if flag == "--no-sync" => apply(rest, true),
        ("apply", rest) => apply(rest, false),
        ("update", [flag, rest @ ..]) if flag == "--no-sync" => update(rest, true),
        ("update", rest) => update(rest, false),
        _ => None,
    }
}

/// `-- CMD…`
fn command(words: &[OsString]) -> Option<Vec<OsString>> {
    let (dashes, command) = words.split_first()?;
    (dashes == "--" && !command.is_empty()).then(|| command.to_vec())
}

fn name(word: &OsString) -> Option<&str> {
    word.to_str().filter(|name| !name.starts_with('-'))
}

fn apply(words: &[OsString], no_sync: bool) -> Option<Subcommand> {
    let file = match words {
        [] => None,
        [file] if file == "-" || *file.as_encoded_bytes().first()? != b'-' => Some(file.into()),
        _ => return None,
    };
    Some(Subcommand::Apply(Apply::plain(file, no_sync)))
}

fn update(words: &[OsString], no_sync: bool) -> Option<Subcommand> {
    let (file, rest) = words.split_first()?;
    let (is_plain, filter) = (*file.as_encoded_bytes().first()? != b'-', command(rest)?);
    is_plain.then(|| Subcommand::Update(Update::plain(file.into(), no_sync, filter)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_full_parser() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let show = |subcommand| match subcommand {
            Subcommand::Edit(edit) => format!("{edit:?}"),
            Subcommand::Bulk(bulk) => format!("{bulk:?}"),
            Subcommand::Apply(apply) => format!("{apply:?}"),
            Subcommand::Lock(lock) => format!("{lock:?}"),
            Subcommand::Once(once) => format!("{once:?}"),
            Subcommand::Update(update) => format!("{update:?}"),
            Subcommand::Hook(hook) => format!("{hook:?}"),
            _ => unreachable!(),
        };
        for line in [
            "edit -- a --json --",
            "bulk -- --hold",
            "lock x -- a --",
            "once k -- a --keep",
            "hook codex",
            "apply",
            "apply -",
            "apply --no-sync f",
            "update f -- a --no-sync",
            "update --no-sync f -- a --",
        ] {
            let full = super::super::arguments::parse(&words(&format!("interlock --json {line}")));
            let short = parse(&words(&format!("interlock {line}")));
            assert_eq!(show(short.unwrap()), show(full.unwrap().unwrap().1));
        }
        for line in [
            "edit --",
            "edit --hold",
            "lock --shared -- a",
            "once --at-most-once -- a",
            "hook --help",
            "apply --help",
            "apply f --json",
            "apply ",
            "update f --",
            "update --show-version -- f",
        ] {
            assert!(parse(&words(&format!("interlock {line}"))).is_none(), "{line}");
        }
    }
}
