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
    let body = |command: &[OsString]| Body { hold: false, command: command.to_vec() };
    match (words.get(1)?.to_str()?, &words[2..]) {
        ("edit", [dashes, command @ ..]) if dashes == "--" && !command.is_empty() => {
            Some(Subcommand::Edit(Edit { body: body(command), ..Edit::default() }))
        }
        ("bulk", [dashes, command @ ..]) if dashes == "--" && !command.is_empty() => {
            Some(Subcommand::Bulk(Bulk { body: body(command), ..Bulk::default() }))
        }
        ("lock", [name, dashes, command @ ..]) if dashes == "--" && !command.is_empty() => {
            let name = name.to_str().filter(|name| !name.starts_with('-'))?;
            Some(Subcommand::Lock(Lock::plain(&[name], command.to_vec())))
        }
        ("once", [key, dashes, command @ ..]) if dashes == "--" && !command.is_empty() => {
            let key = key.to_str().filter(|key| !key.starts_with('-'))?;
            Some(Subcommand::Once(Once::plain(key, command.to_vec())))
        }
        ("hook", [agent]) => Some(Subcommand::Hook(Hook { agent: Agent::named(agent.to_str()?)? })),
        ("apply", [flag, rest @ ..]) if flag == "--no-sync" => apply(rest, true),
        ("apply", rest) => apply(rest, false),
        ("update", [flag, rest @ ..]) if flag == "--no-sync" => update(rest, true),
        ("update", rest) => update(rest, false),
        _ => None,
    }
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
    let [file, dashes, filter @ ..] = words else { return None };
    let is_plain =
        *file.as_encoded_bytes().first()? != b'-' && dashes == "--" && !filter.is_empty();
    is_plain.then(|| Subcommand::Update(Update::plain(file.into(), no_sync, filter.to_vec())))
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
