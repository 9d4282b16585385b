//! A part of a file that is read only when it is first used.
//!
//! The file is replaced by rename and never written to, so an open one stays as it was.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::os::unix::fs::FileExt as _;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::store::frame;

/// One that cannot be read is the default. Inside another record it is stored as a plain `T`.
#[derive(Clone, Debug, Default)]
pub(super) struct Deferred<T> {
    value: OnceCell<T>,
    /// Where its frame is, while it is unchanged.
    place: Option<(Arc<File>, Range<u64>)>,
}

impl<T: BorshSerialize + BorshDeserialize + Default> Deferred<T> {
    pub(super) fn at(file: &Arc<File>, place: Range<u64>) -> Self {
        Self { value: OnceCell::new(), place: Some((Arc::clone(file), place)) }
    }

    pub(super) fn frame(&self) -> io::Result<Vec<u8>> {
        let Some((file, place)) = &self.place else { return frame::encode(&**self) };
        let mut bytes = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut bytes, place.start).map(|()| bytes)
    }
}

impl<T: BorshSerialize + BorshDeserialize + Default> Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let read =
            || Some(frame::decode(&self.place.as_ref().and_then(|_| self.frame().ok())?).ok()?.0);
        self.value.get_or_init(|| read().unwrap_or_default())
    }
}

impl<T: BorshSerialize + BorshDeserialize + Default> DerefMut for Deferred<T> {
    fn deref_mut(&mut self) -> &mut T {
        let _ = &**self;
        self.place = None;
        self.value.get_mut().expect("it has just been read")
    }
}

impl<T: BorshSerialize + BorshDeserialize + Default + PartialEq> PartialEq for Deferred<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: BorshSerialize + BorshDeserialize + Default> BorshSerialize for Deferred<T> {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        (**self).serialize(writer)
    }
}

impl<T: BorshDeserialize> BorshDeserialize for Deferred<T> {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        Ok(Self { value: T::deserialize_reader(reader)?.into(), place: None })
    }
}
