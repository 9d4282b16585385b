//! Makes docs/output.schema.json. With `INTERLOCK_TEST_UPDATE` set, the test rewrites that file.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::*;

const DESCRIPTION: &str = "What each command prints under --json, by its name. Times are seconds since \
1970. Bytes that are not UTF-8 become U+FFFD. Later releases may add keys, and values to enumerations.";

fn schema() -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut commands = Map::new();
    macro_rules! prints {
        ($($($command:literal)|+ => $type:ty,)*) => {$($(
            commands.insert($command.into(), generator.subschema_for::<$type>().to_value());
        )+)*};
    }
    prints! {
        "error" => Failure,
        "notice" => Notice,
        "apply" | "undo" | "update" | "kept restore" => Receipt,
        "audit" => HistoryAudit,
        "audit -- CMD" => CommandAudit,
        "blame" => Vec<BlamedLine>,
        "bulk --hold" | "edit --hold" => Held,
        "checkpoint diff" | "kept diff" | "worker diff" => Diff,
        "checkpoint drop" | "kept dismiss" => Id,
        "checkpoint list" => Vec<Checkpoint>,
        "checkpoint restore" => CheckpointRestored,
        "checkpoint save" => Checkpoint,
        "claim" => Claim,
        "commit" => Commit,
        "conflicts" => Vec<Conflict>,
        "demo" => Demo,
        "doctor" => Checkup,
        "env" => Shim,
        "epoch" => Epoch,
        "facts get" => BTreeMap<String, Fact>,
        "facts get KEY" => Fact,
        "gc" => Collected,
        "history" => Vec<Event>,
        "history --follow" => Event,
        "inbox" => Vec<Outcome>,
        "inbox ack" => Acknowledged,
        "kept list" => Vec<KeptCopy>,
        "land" => Landing,
        "land --all" => Vec<Landing>,
        "plan" => Plan,
        "race" => Race,
        "recover" => Recovery,
        "restore" => Restored,
        "run --detach" | "worker cancel" | "worker remove" | "worker show" => Worker,
        "setup" => Setup,
        "show" => Shown,
        "status" => Status,
        "sync" => Synced,
        "try --blame" => Diagnosis,
        "undo --dry-run" => Preview,
        "update --show-version" => Version,
        "worker diff --stat" => Vec<FileCounts>,
        "worker list" | "worker wait" => Vec<ListedWorker>,
        "worker logs" => Log,
        "worker path" => WorktreePath,
        "worker remove --all" => Vec<Worker>,
    }
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Outputs",
        "description": DESCRIPTION,
        "type": "object",
        "properties": commands,
        "$defs": generator.take_definitions(true),
    });
    drop_formats(&mut schema);
    schema
}

/// Rust's names for numbers mean nothing to a validator.
fn drop_formats(schema: &mut Value) {
    if let Value::Object(object) = schema {
        object.retain(|key, value| !(key == "format" && value.is_string()));
        object.values_mut().for_each(drop_formats);
    }
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/output.schema.json");
    let schema = format!("{:#}\n", schema());
    if std::env::var_os("INTERLOCK_TEST_UPDATE").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == schema;
    assert!(is_current, "docs/output.schema.json is out of date; run .ci/snapshots --update");
}
