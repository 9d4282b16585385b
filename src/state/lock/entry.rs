//! One request for locks, as every other party reads it. The encoding is part of the format.

use std::fmt;

use crate::printable;

pub(super) const MOST_NAMES: usize = 64;
pub(super) const MOST_ANCESTORS: usize = 32;
/// The most that an encoded request takes.
pub(super) const LONGEST: usize = 990;

/// A lock that was held by the caller, or by a process above it, when it made its request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ancestor {
    pub(super) id: u64,
    /// Whether the request may use what this lock holds. Either way, the lock waits for it.
    pub(super) lends: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Entry {
    /// Random, even, and below 2^63.
    pub(super) id: u64,
    /// The order of arrival.
    pub(super) ticket: u64,
    /// Zero while it waits.
    pub(super) token: u64,
    /// On the store's clock: when others stop giving way to this waiter.
    pub(super) deadline: u64,
    pub(super) shared: bool,
    /// The hashes of the names, sorted. Two names with one hash are one lock, which is safe.
    pub(super) keys: Vec<u64>,
    pub(super) ancestors: Vec<Ancestor>,
    pub(super) pid: u32,
    /// For people: kind, actor, host and names, each ended by NUL, and cut where space ends.
    pub(super) about: Vec<u8>,
}

impl Entry {
    pub(super) fn holds(&self) -> bool {
        self.token != 0
    }

    /// All but the id, ticket, token and deadline.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes =
            vec![self.shared.into(), self.keys.len() as u8, self.ancestors.len() as u8, 0];
        bytes.extend(self.pid.to_le_bytes());
        let ancestors =
            self.ancestors.iter().map(|ancestor| ancestor.id | u64::from(ancestor.lends));
        bytes.extend(self.keys.iter().copied().chain(ancestors).flat_map(u64::to_le_bytes));
        bytes.extend(&self.about);
        bytes.truncate(LONGEST);
        bytes
    }

    pub(super) fn decode([id, ticket, token, deadline]: [u64; 4], bytes: &[u8]) -> Option<Self> {
        let (&[shared, keys, ancestors, _], rest) = bytes.split_first_chunk()?;
        let (pid, rest) = rest.split_first_chunk()?;
        let (keys, rest) = rest.split_at_checked(usize::from(keys) * 8)?;
        let (ancestors, about) = rest.split_at_checked(usize::from(ancestors) * 8)?;
        Some(Self {
            id,
            ticket,
            token,
            deadline,
            shared: shared != 0,
            keys: numbers(keys).collect(),
            ancestors: numbers(ancestors)
                .map(|word| Ancestor { id: word & !1, lends: word & 1 == 1 })
                .collect(),
            pid: u32::from_le_bytes(*pid),
            about: about.to_vec(),
        })
    }

    pub(super) fn describe(&mut self, kind: &str, actor: &str, host: &str, names: &[&str]) {
        let short = |text: &str| text.chars().take(64).collect::<String>();
        let words = [kind, &short(actor), &short(host)].join("\0");
        self.about = format!("{words}\0{}\0", names.join("\0")).into_bytes();
    }

    pub(super) fn public(&self) -> super::LockRequest {
        let about = String::from_utf8_lossy(&self.about);
        let mut words = about.split('\0');
        let mut word = || words.next().filter(|word| !word.is_empty()).map(str::to_owned);
        super::LockRequest {
            once: word().is_some_and(|kind| kind == "once"),
            actor: word(),
            host: word(),
            names: std::iter::from_fn(word).collect(),
            shared: self.shared,
            pid: self.pid,
            fence: self.holds().then_some(crate::Fence(self.token)),
        }
    }
}

pub(super) fn numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

impl fmt::Display for super::LockRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match (self.once, self.shared) {
            (true, _) => "once",
            (false, true) => "lock --shared",
            (false, false) => "lock",
        };
        let actor = self.actor.as_ref().map(|actor| format!(" of {actor}")).unwrap_or_default();
        let host = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        let names = printable::command_line(&self.names);
        formatter.write_str(&printable::text(format!(
            "`{kind} {names}`{actor} (pid {}{host})",
            self.pid
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two releases exclude each other only while these bytes stay.
    #[test]
    fn the_encoding_is_frozen() {
        let ancestors = vec![Ancestor { id: 6, lends: true }];
        let mut entry =
            Entry { shared: true, keys: vec![9], ancestors, pid: 258, ..Entry::default() };
        entry.describe("lock", "a", "", &["x"]);
        let bytes = b"\x01\x01\x01\0\x02\x01\0\0\x09\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0lock\0a\0\0x\0";
        assert_eq!(entry.encode(), bytes);
        assert_eq!(Entry::decode([0; 4], bytes), Some(entry));
        assert_eq!(super::super::key("lock", "x"), 0xd7f6b6ac44bc5e75);
    }

    #[test]
    fn the_largest_request_keeps_all_that_decides() {
        let ancestors = vec![Ancestor { id: 2, lends: false }; MOST_ANCESTORS];
        let mut entry = Entry { keys: vec![1; MOST_NAMES], ancestors, ..Entry::default() };
        entry.describe("lock", "a", "h", &["n"; 2000]);
        let read = Entry::decode([0; 4], &entry.encode()).unwrap();
        assert_eq!((&read.keys, &read.ancestors), (&entry.keys, &entry.ancestors));
    }
}
