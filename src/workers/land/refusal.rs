//! Says why a worker has not landed, and how to go on.

use super::LandOptions;
use crate::printable::{self, some_of};
use crate::workers::record::{Record, Route, Tree, Verdict};
use crate::{Error, ErrorKind};

/// `None` if it has landed.
pub(super) fn of(
    record: &Record,
    route: &Route,
    verdict: &Verdict,
    options: &LandOptions,
) -> Option<Error> {
    let (id, target) = (record.id, printable::text(route.target.short()));
    let (again, own) =
        (route.command(record, options), record.more.hint.as_deref().unwrap_or_default());
    let merge = format!("merge {}", printable::pasteable_bytes(route.local_name().short()));
    let mend = match record.held().map(Tree::folder) {
        _ if record.is_actors() => "Mend it in the checkout.".into(),
        Some(None) => format!("Run `git {merge}` on that branch, mend it and commit."),
        Some(Some(top)) if record.is_live() || record.more.is_foreign => {
            format!("Run `git -C {} {merge}`, mend it there and commit.", printable::pasteable(top))
        }
        _ => format!(
            "`interlock run --resume {id} -- CMD` starts a worker in its worktree, with {target} merged in."
        ),
    };
    let (kind, why, hint) = match verdict {
        Verdict::Landed(_) | Verdict::Contained(_) => return None,
        Verdict::Conflict(paths) => (
            ErrorKind::Conflict,
            format!("it conflicts with {target} in {}", some_of(paths)),
            format!("{mend} Then run `{again}`."),
        ),
        Verdict::Overlap(paths) => (
            ErrorKind::Conflict,
            format!(
                "it overlaps uncommitted changes to {} where {target} is checked out",
                some_of(paths)
            ),
            format!("Commit or stash those, then run `{again}`."),
        ),
        Verdict::CheckFailed(why) => {
            let output = format!("`interlock worker logs --check {id}` has the output. {own}");
            (
                ErrorKind::CheckFailed,
                why.clone(),
                format!("{} {mend} Then run `{again}`.", output.trim_end()),
            )
        }
        Verdict::Refused(why) if !own.is_empty() => (
            ErrorKind::Conflict,
            why.clone(),
            match record.is_actors() {
                true => format!(
                    "{own} Then run `interlock land --actor={}` again.",
                    printable::pasteable(&record.name)
                ),
                false => format!("{own} Then run `interlock land {id}` again."),
            },
        ),
        Verdict::Refused(why) if record.is_actors() => {
            (ErrorKind::Conflict, why.clone(), format!("Fix the cause, then run `{again}`."))
        }
        Verdict::Refused(why) => (
            ErrorKind::Conflict,
            why.clone(),
            format!("See `interlock worker diff {id}`, fix the cause, then run `{again}`."),
        ),
    };
    Some(Error::new(kind, format!("{} did not land: {why}", record.shown()), hint))
}
