//! Checks JSON against the schemas in `docs/`, with Python's `jsonschema`.

use serde_json::Value;

use super::{Run as _, sandbox, skip};

/// For each value, why it is not as that part of the schema says, or an empty text. A part is a JSON
/// pointer. `None` where that cannot be checked.
pub fn schema_errors(
    schema: &str,
    values: impl IntoIterator<Item = (String, Value)>,
) -> Option<Vec<String>> {
    let Some(python) = std::env::var_os("INTERLOCK_TEST_PYTHON") else {
        skip("a schema, as INTERLOCK_TEST_PYTHON is not set");
        return None;
    };
    let (folder, top) = (sandbox(), env!("CARGO_MANIFEST_DIR"));
    folder.write("values", serde_json::to_string(&Vec::from_iter(values)).unwrap());
    let files = [format!("{top}/tests/suite/support/schema.py"), format!("{top}/docs/{schema}")];
    serde_json::from_str(&folder.command(python).args(files).arg("values").ok()).unwrap()
}
