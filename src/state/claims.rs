//! Claims: leases on paths, across all worktrees of a repository or all clones in a namespace.
//!
//! **Resource:** a path, relative to the top. **Invariant:** the live claims that cover it are all
//! one actor's. **States:** live → live by renewal, and live → gone by expiry or release.
//!
//! A claim is checked and recorded in one exclusive transaction, which first *deletes* the expired
//! ones. So no clock, however it jumps, can bring back a claim that another has replaced.
//!
//! Each claim names the clock that it was timed on, and lasts until that clock reaches its end.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::Fence;
use super::client::Client;
use super::glob::{self, Glob};
use crate::repo::spelling::Folding;
use crate::repo::{discover, duration};
use crate::store::records::{Access, ClockReading, Row, Transaction, millis};
use crate::{Error, ErrorKind, Result, printable};

const DEFAULT_TTL: Duration = Duration::from_secs(15 * 60);
const LONGEST_GLOB: usize = 1024;

/// A lease on paths.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// Who holds it.
    pub actor: String,
    /// What it covers, relative to the checkout's top.
    pub globs: Vec<OsString>,
    /// Its fencing token.
    pub fence: Fence,
    /// How long it lasts if its actor does nothing more.
    pub remaining: Duration,
}

/// One glob of a live claim.
pub(super) struct Lease {
    pub(super) token: u64,
    pub(super) actor: String,
    area: Area,
    remaining: Duration,
}

#[derive(Clone, PartialEq)]
pub(super) struct Area {
    text: Vec<u8>,
    covers_below: bool,
    glob: Glob,
}

impl Area {
    /// `written` is relative to `folder`.
    fn of(client: &Client, folder: &Path, written: &OsStr) -> Result<Self> {
        let invalid = |complaint: &str| {
            let message = format!("the glob `{}` {complaint}", printable::path(written));
            let hint = "Name paths in the checkout with `*`, `?`, `[…]` and `**`, one glob to an argument.";
            Error::new(ErrorKind::Invalid, message, hint)
        };
        if written.is_empty() || written.as_bytes().contains(&0) {
            return Err(invalid("is empty or has a NUL"));
        }
        // A path that exists, such as `app/[id]`, means itself.
        let is_plain = |part: &Component<'_>| {
            !part.as_os_str().as_bytes().iter().any(|&b| glob::is_special(b))
        };
        let exists = folder.join(written).symlink_metadata().is_ok();
        let parts: Vec<Component<'_>> = Path::new(written).components().collect();
        let (plain, wild) =
            parts.split_at(parts.iter().take_while(|part| exists || is_plain(part)).count());
        if wild.contains(&Component::ParentDir) {
            return Err(invalid("has `..` after a wildcard"));
        }
        let base = folder.join(plain.iter().collect::<PathBuf>());
        let base = discover::resolve(&base).map_err(|error| Error::lookup(&base, error))?;
        let inside =
            base.strip_prefix(&client.root.path).map_err(|_| invalid("is outside the checkout"))?;
        let mut text =
            PathBuf::from(OsString::from_vec(glob::escape(inside.as_os_str().as_bytes())));
        text.extend(wild);
        let text = if text.as_os_str().is_empty() {
            "**".into()
        } else {
            text.into_os_string().into_vec()
        };
        let covers_below = match wild.last() {
            None => !base.is_file(),
            Some(last) => last.as_os_str() == "*" || written.as_bytes().ends_with(b"/"),
        };
        if text.len() > LONGEST_GLOB {
            return Err(invalid("is longer than 1,024 bytes"));
        }
        Ok(Self { glob: Glob::parse(&text, covers_below).map_err(invalid)?, text, covers_below })
    }

    /// The area that is `path`, whatever characters it has.
    pub(super) fn exactly(path: &[u8], covers_below: bool) -> Self {
        Self { text: glob::escape(path), covers_below, glob: Glob::exactly(path, covers_below) }
    }

    /// The globs are also compared as they are, since folding can change how long a name is.
    fn overlaps(&self, other: &Self, folding: Folding) -> bool {
        let folded = |area: &Self| {
            Glob::parse(&folding.key(&area.text), area.covers_below).unwrap_or(area.glob.clone())
        };
        self.glob.overlaps(&other.glob)
            || (folding != Folding::Nothing && folded(self).overlaps(&folded(other)))
    }

    fn is(&self, other: &Self, folding: Folding) -> bool {
        folding.key(&self.text) == folding.key(&other.text)
    }

    pub(super) fn all(client: &Client, folder: &Path, globs: &[OsString]) -> Result<Vec<Self>> {
        let mut areas =
            globs.iter().map(|glob| Self::of(client, folder, glob)).collect::<Result<Vec<_>>>()?;
        areas.sort_by(|one, other| {
            (&one.text, other.covers_below).cmp(&(&other.text, one.covers_below))
        });
        areas.dedup_by(|one, other| one.text == other.text);
        Ok(areas)
    }
}

impl Lease {
    pub(super) fn covers(&self, client: &Client, area: &Area) -> bool {
        self.area.overlaps(area, client.folding())
    }

    /// The refusal of another actor's work on `what`.
    pub(super) fn refusal(&self, what: &[u8]) -> Error {
        let (actor, glob) = (printable::text(&self.actor), printable::text(&self.area.text));
        let (what, left) = (printable::text(what), duration::show(self.remaining));
        Error::new(
            ErrorKind::Claimed,
            format!("`{what}` is claimed by {actor}, as `{glob}`, for {left} more"),
            format!(
                "Work on other paths, or ask {actor} to run `interlock release`. `interlock status` lists the claims."
            ),
        )
    }

    fn read(row: &Row, now: u64) -> Option<Self> {
        let (text, covers_below) = (row.bytes(1).to_vec(), row.number(2) != 0);
        Some(Self {
            token: row.number(0),
            area: Area { glob: Glob::parse(&text, covers_below).ok()?, text, covers_below },
            actor: row.text(3),
            remaining: Duration::from_millis(row.number(4).saturating_sub(now)),
        })
    }
}

/// Sorted by token, then glob.
pub(super) fn live(transaction: &mut Transaction<'_>) -> Result<Vec<Lease>> {
    let mut leases = Vec::new();
    for ClockReading { clock, now } in transaction.clocks()? {
        let rows = transaction.query(
            "SELECT token, glob, covers_below, actor, expires FROM claims
             WHERE namespace = $1 AND expires > $2 AND clock = $3",
            [now.into(), clock.as_slice().into()],
        )?;
        leases.extend(rows.iter().filter_map(|row| Lease::read(row, now)));
    }
    leases.sort_by(|one, other| (one.token, &one.area.text).cmp(&(other.token, &other.area.text)));
    Ok(leases)
}

/// Starts the actor's live claims on a full term, on the transaction's own clock.
pub(super) fn renew(exclusive: &mut Transaction<'_>, actor: &str) -> Result<()> {
    let own = exclusive.own_clock();
    for ClockReading { clock, now } in exclusive.clocks()? {
        exclusive.query(
            "UPDATE claims SET expires = $5 + ttl, clock = $6
             WHERE namespace = $1 AND expires > $2 AND clock = $3 AND actor = $4",
            [
                now.into(),
                clock.as_slice().into(),
                actor.into(),
                own.now.into(),
                own.clock.as_slice().into(),
            ],
        )?;
    }
    exclusive.connection.record_clock(&own)
}

/// Claiming the same globs again renews that claim, and gives the same token.
pub(crate) fn claim(
    client: &Client,
    folder: &Path,
    globs: &[OsString],
    ttl: Option<Duration>,
) -> Result<Claim> {
    if !client.root.is_git() {
        let message = format!("{} is not in a Git repository", printable::path(folder));
        return Err(Error::new(ErrorKind::Lookup, message, "Outside Git, use `interlock lock`."));
    }
    let actor = client.named_actor("a claim", "it keeps the other actors out")?;
    let areas = Area::all(client, folder, globs)?;
    let ttl = match ttl {
        Some(ttl) => ttl,
        None => client.duration_setting("interlock.claimttl")?.unwrap_or(DEFAULT_TTL),
    };
    if areas.is_empty() || millis(ttl) == 0 {
        let (message, hint) =
            ("a claim needs a glob and some time", "Try `interlock claim 'src/**' --ttl 15m`.");
        return Err(Error::new(ErrorKind::Invalid, message, hint));
    }
    let token =
        client.transaction(Access::Exclusive, |turn| grant(client, turn, actor, &areas, ttl))?;
    let globs = areas.into_iter().map(|area| OsString::from_vec(area.text)).collect();
    Ok(Claim { actor: actor.to_owned(), globs, fence: Fence(token), remaining: ttl })
}

/// The exclusive transaction of a claim. Returns its token.
pub(super) fn grant(
    client: &Client,
    turn: &mut Transaction<'_>,
    actor: &str,
    areas: &[Area],
    ttl: Duration,
) -> Result<u64> {
    for ClockReading { clock, now } in turn.clocks()? {
        let sql = "DELETE FROM claims WHERE namespace = $1 AND expires <= $2 AND clock = $3";
        turn.query(sql, [now.into(), clock.as_slice().into()])?;
    }
    let leases = live(turn)?;
    for lease in leases.iter().filter(|lease| lease.actor != actor) {
        if let Some(area) = areas.iter().find(|area| lease.covers(client, area)) {
            return Err(lease.refusal(&area.text));
        }
    }
    let is_same = |claim: &&[Lease]| {
        claim[0].actor == actor
            && claim.len() == areas.len()
            && areas.iter().all(|area| claim.iter().any(|one| one.area.is(area, client.folding())))
    };
    let token = match leases.chunk_by(|one, other| one.token == other.token).find(is_same) {
        Some(same) => same[0].token,
        None => client.draw_token(turn)?,
    };
    turn.query("DELETE FROM claims WHERE namespace = $1 AND token = $2", [token.into()])?;
    renew(turn, actor)?;
    let ClockReading { clock, now } = turn.own_clock();
    for area in areas {
        turn.query(
            "INSERT INTO claims VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            [
                token.into(),
                area.text.as_slice().into(),
                u64::from(area.covers_below).into(),
                actor.into(),
                millis(ttl).into(),
                clock.as_slice().into(),
                (now + millis(ttl)).into(),
            ],
        )?;
    }
    Ok(token)
}

/// Gives up the caller's claims on these globs, or all of them if there is none.
pub(crate) fn release(client: &Client, folder: &Path, globs: &[OsString]) -> Result<()> {
    let actor = client.named_actor("a release", "it gives up only that actor's claims")?;
    let areas = Area::all(client, folder, globs)?;
    if !client.has_records() {
        return Ok(());
    }
    let kept =
        client.transaction(Access::Exclusive, |turn| give_up(client, turn, actor, &areas))?;
    if let Some(lease) = kept {
        let glob = printable::text(&lease.area.text);
        client.caller.tell(&format!("your claim on `{glob}` stays: name it as it was claimed"));
    }
    Ok(())
}

/// The exclusive transaction of a release. Returns a lease that still covers one of the areas.
pub(super) fn give_up(
    client: &Client,
    turn: &mut Transaction<'_>,
    actor: &str,
    areas: &[Area],
) -> Result<Option<Lease>> {
    let sql = "DELETE FROM claims WHERE namespace = $1 AND actor = $2";
    if areas.is_empty() {
        turn.query(sql, [actor.into()])?;
    }
    let leases = if areas.is_empty() { Vec::new() } else { live(turn)? };
    let is_named = |held: &&Area| areas.iter().any(|area| area.is(held, client.folding()));
    let respelled = leases.iter().map(|lease| &lease.area).filter(is_named);
    for area in areas.iter().chain(respelled.filter(|held| !areas.contains(held))) {
        turn.query(&format!("{sql} AND glob = $3"), [actor.into(), area.text.as_slice().into()])?;
    }
    let mut leases = live(turn)?.into_iter().filter(|lease| lease.actor == actor);
    Ok(leases.find(|lease| areas.iter().any(|area| lease.covers(client, area))))
}

/// The live claims, oldest first.
pub(crate) fn list(client: &Client) -> Result<Vec<Claim>> {
    let leases =
        if client.has_records() { client.transaction(Access::Shared, live)? } else { Vec::new() };
    let claim = |leases: &[Lease]| Claim {
        actor: leases[0].actor.clone(),
        globs: leases.iter().map(|lease| OsString::from_vec(lease.area.text.clone())).collect(),
        fence: Fence(leases[0].token),
        remaining: leases[0].remaining,
    };
    Ok(leases.chunk_by(|one, other| one.token == other.token).map(claim).collect())
}
