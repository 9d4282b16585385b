//! A JSON object, of which only the fields that are asked for are read.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserializer as _;
use serde::de::Visitor;
use serde_json::value::RawValue;

/// A field that is missing, or is not of the type that is asked for, reads as absent.
#[derive(Default)]
pub(in crate::agents) struct Fields<'a>(HashMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    pub(in crate::agents) fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(Self)
    }

    pub(in crate::agents) fn object(&self, name: &str) -> Self {
        self.0.get(name).and_then(|raw| Self::parse(raw.get()).ok()).unwrap_or_default()
    }

    pub(in crate::agents) fn objects(&self, name: &str) -> Vec<Self> {
        let list: Vec<&RawValue> = self.get(name).unwrap_or_default();
        list.into_iter().filter_map(|raw| Self::parse(raw.get()).ok()).collect()
    }

    pub(in crate::agents) fn get<T: serde::Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    pub(in crate::agents) fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|raw| raw.get() != "null")
    }

    pub(in crate::agents) fn is_true(&self, name: &str) -> bool {
        self.get(name) == Some(true)
    }

    /// A number of milliseconds, which may have a fraction.
    pub(in crate::agents) fn millis(&self, name: &str) -> Option<Duration> {
        Duration::try_from_secs_f64(self.get::<f64>(name)? / 1000.0).ok()
    }

    pub(super) fn to_value(&self) -> serde_json::Value {
        self.0
            .keys()
            .map(|name| (name, self.get::<serde_json::Value>(name).unwrap_or_default()))
            .collect()
    }

    /// Its JSON, as it was sent.
    pub(in crate::agents) fn raw(&self, name: &str) -> Option<&'a str> {
        Some(self.0.get(name)?.get())
    }

    pub(in crate::agents) fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    /// Also of a string with half a surrogate pair, which JavaScript makes when it cuts one short.
    pub(in crate::agents) fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        serde_json::Deserializer::from_str(self.0.get(name)?.get()).deserialize_bytes(Bytes).ok()
    }

    pub(in crate::agents) fn path(&self, name: &str) -> Option<PathBuf> {
        let is_path = |bytes: &Vec<u8>| !bytes.is_empty() && !bytes.contains(&0);
        self.bytes(name).filter(is_path).map(|bytes| OsString::from_vec(bytes).into())
    }

    /// The folder that a field names from `start`, or else that one.
    pub(in crate::agents) fn folder(&self, name: &str, start: &Path) -> PathBuf {
        self.path(name).map_or_else(|| start.to_owned(), |path| start.join(path))
    }
}

struct Bytes;

impl Visitor<'_> for Bytes {
    type Value = Vec<u8>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}
