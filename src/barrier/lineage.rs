//! The sections that a caller is inside, as its descendants learn of them.

use std::fmt;

use super::flag::SectionId;
use crate::sys;

pub(super) const VARIABLE: &str = "INTERLOCK_SECTION";

/// Written as hexadecimal ids with dots between, outermost first. An id ends in `s` while that
/// section runs its settlers. Naming a section proves nothing: joining checks that it is live.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Lineage(Vec<Link>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Link {
    section: SectionId,
    settling: bool,
}

impl Lineage {
    /// Bounds the cost for a daemon that keeps restarting itself through Interlock.
    const DEEPEST: usize = 64;

    pub(crate) fn inherited() -> Self {
        std::env::var(VARIABLE).map(|text| Self::parse(&text)).unwrap_or_default()
    }

    /// Parses the variable. Malformed ids are ignored, so the process simply does not join those
    /// sections.
    pub(super) fn parse(text: &str) -> Self {
        let mut lineage = Self::default();
        for word in text.split('.') {
            let (digits, settling) =
                word.strip_suffix('s').map_or((word, false), |digits| (digits, true));
            if let Some(id) =
                u64::from_str_radix(digits, 16).ok().filter(|id| id >> SectionId::BITS == 0)
                && !lineage.sections().contains(&SectionId(id))
            {
                lineage.push(SectionId(id), settling);
            }
        }
        lineage
    }

    pub(super) fn sections(&self) -> Vec<SectionId> {
        self.0.iter().map(|link| link.section).collect()
    }

    pub(super) fn settling(&self) -> impl Iterator<Item = SectionId> {
        self.0.iter().filter(|link| link.settling).map(|link| link.section)
    }

    pub(super) fn push(&mut self, section: SectionId, settling: bool) {
        if self.0.len() == Self::DEEPEST {
            self.0.remove(0);
        }
        self.0.push(Link { section, settling });
    }

    pub(super) fn remove(&mut self, sections: &[SectionId]) {
        self.0.retain(|link| !sections.contains(&link.section));
    }

    /// Returns an id for a descendant, whose scope differs from those of all its ancestors.
    pub(super) fn fresh_id(&self) -> SectionId {
        loop {
            let id = SectionId::new(std::process::id(), sys::host::random());
            if self.0.iter().all(|link| link.section.scope() != id.scope()) {
                return id;
            }
        }
    }
}

impl fmt::Display for Lineage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, link) in self.0.iter().enumerate() {
            let (dot, mark) =
                (if index == 0 { "" } else { "." }, if link.settling { "s" } else { "" });
            write!(formatter, "{dot}{:x}{mark}", link.section.0)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_an_id_is_dropped() {
        assert_eq!(Lineage::parse("1a.2bs").to_string(), "1a.2bs");
        assert_eq!(Lineage::parse("..zz.1a.1a.ffffffffffffffff.é.s").to_string(), "1a");
    }
}
