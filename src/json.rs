//! What the typed JSON of the command is made with. docs/output.schema.json is generated from those types.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::time::SystemTime;

use serde::Serialize;

/// Declares structs that print as JSON objects. Their comments go into the schema.
macro_rules! objects {
    ($($(#[$meta:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(serde::Serialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        $(#[$meta])*
        pub(crate) struct $name { $($(#[$note])* pub(crate) $field: $type,)* }
    )*};
}
pub(crate) use objects;

/// The `code()` of a `T`.
#[derive(Serialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Code<T>(&'static str, #[serde(skip)] PhantomData<T>);

impl<T> From<&'static str> for Code<T> {
    fn from(code: &'static str) -> Self {
        Self(code, PhantomData)
    }
}

#[cfg(test)]
impl<T: schemars::JsonSchema> schemars::JsonSchema for Code<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        T::schema_name()
    }

    /// One plain list, which generators make a union of literals.
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let schema = T::json_schema(generator).to_value();
        let lists = schema["oneOf"].as_array().into_iter().flatten().chain([&schema]);
        let codes = lists
            .flat_map(|one| one["enum"].as_array().into_iter().flatten().chain(one.get("const")));
        schemars::json_schema!({ "type": "string", "enum": Vec::from_iter(codes) })
    }
}

/// With sorted keys.
pub(crate) fn line(value: &impl Serialize) -> String {
    format!("{}\n", serde_json::to_value(value).unwrap_or_default())
}

/// JSON has no bytes: what is not UTF-8 becomes U+FFFD.
pub(crate) fn text(bytes: impl AsRef<OsStr>) -> String {
    bytes.as_ref().to_string_lossy().into()
}

pub(crate) fn texts(all: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<String> {
    all.into_iter().map(text).collect()
}

/// Seconds since 1970.
pub(crate) fn time(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
