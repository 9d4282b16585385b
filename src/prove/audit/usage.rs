//! What one command did with one file.

/// One access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    /// It asked whether the file exists, or how old it is.
    Look,
    /// It found that the file does not exist.
    Miss,
    /// It opened the file to read, or tried to.
    Read,
    Append,
    /// It opened the file to write in place.
    Write,
    /// It made the file, and would have failed if that existed.
    CreateNew,
    /// It moved another file to this name.
    Replace,
    Remove,
    /// It took a kernel lock on the file.
    Lock,
}

/// All of a command's accesses to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Usage {
    kinds: u16,
    /// Whether it read before it first wrote, and so may have acted on what it read.
    pub(super) read_first: bool,
    pub(super) missed_first: bool,
}

impl Usage {
    const WRITES: [Access; 5] =
        [Access::Append, Access::Write, Access::CreateNew, Access::Replace, Access::Remove];

    pub(super) fn add(&mut self, access: Access) {
        if !self.writes() {
            self.read_first |= access == Access::Read;
            self.missed_first |= access == Access::Miss;
        }
        self.kinds |= 1 << access as u8;
    }

    pub(super) fn has(self, access: Access) -> bool {
        self.kinds & 1 << access as u8 != 0
    }

    pub(super) fn writes(self) -> bool {
        Self::WRITES.into_iter().any(|access| self.has(access))
    }

    pub(super) fn writes_only_by(self, way: Access) -> bool {
        Self::WRITES.into_iter().all(|access| self.has(access) == (access == way))
    }

    /// Only asking about a file is no use of it: `git status` asks about them all.
    pub(super) fn is_use(self) -> bool {
        self.writes() || self.has(Access::Read) || self.has(Access::Lock)
    }
}

impl FromIterator<Access> for Usage {
    fn from_iter<I: IntoIterator<Item = Access>>(accesses: I) -> Self {
        let mut usage = Self::default();
        accesses.into_iter().for_each(|access| usage.add(access));
        usage
    }
}
