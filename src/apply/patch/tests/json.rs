use serde_json::{Value, json};

use super::*;
use crate::apply::patch::Patch;

#[test]
fn edits_run_in_order() {
    let patch = edits(
        r#"{"op":"write","path":"f","content":"a b a\r\n","executable":true},
           {"op":"replace","path":"f","old":"a","new":"\u00e9","all":true},
           {"op":"rename","path":"f","to":"g"},
           {"op":"delete","path":"old"},
           {"op":"write","path":"bin","content_base64":"AP8\nB","expect":"absent"}"#,
    );
    let expected = Tree::from([
        (path("g"), Entry { kind: EXECUTABLE, bytes: "é b é\r\n".into() }),
        (path("bin"), Entry::plain([0, 255, 1])),
    ]);
    assert_eq!(apply(tree(&[("f", "overwritten"), ("old", "")]), patch).unwrap(), expected);
}

#[test]
fn an_expectation_is_about_the_file_before_the_patch() {
    let hash = blake3::hash(b"a b\n").to_string();
    let step =
        |old, new| json!({"op": "replace", "path": "f", "old": old, "new": new, "expect": hash});
    assert_edit("a b\n", json!({"edits": [step("a", "x"), step("b", "y")]}).to_string(), "x y\n");
    for mut one in [
        step("a", "x"),
        json!({"op": "delete"}),
        json!({"op": "rename", "to": "g"}),
        json!({"op": "write", "content": ""}),
    ] {
        (one["path"], one["expect"]) = (json!("f"), json!(hash));
        let patch = edits(&one.to_string());
        assert_ne!(apply(tree(&[("f", "a b\n")]), &patch).unwrap(), tree(&[("f", "a b\n")]));
        assert_refused(
            edit("a c\n", &patch),
            ErrorKind::Stale,
            &blake3::hash(b"a c\n").to_string(),
        );
        assert_refused(apply(tree(&[]), &patch), ErrorKind::Stale, "no longer exists");
    }
    let create = edits(r#"{"op":"write","path":"f","content":"","expect":"absent"}"#);
    assert_refused(edit("", create), ErrorKind::Stale, "expected to be absent");
}

#[test]
fn replaced_text_must_stand_exactly_once() {
    assert_refused(edit("a\nb\na\n", replace("a", "x")), ErrorKind::Conflict, "at lines 1, 3");
    assert_refused(edit("aaa", replace("aa", "x")), ErrorKind::Conflict, "ambiguous");
    assert_refused(edit("a\nb\n", replace("a\nc", "x")), ErrorKind::Conflict, "2 | b");
}

#[test]
fn long_strings_are_unescaped_across_pieces() {
    for padding in 0..17 {
        let (start, unit) = ("x".repeat(padding), r"\ud83d\ude00é\n\\");
        let patch = edits(&format!(
            r#"{{"op":"write","path":"f","content":"{start}{}"}}"#,
            unit.repeat(4000)
        ));
        assert_eq!(edit("", patch).unwrap(), (start + &"😀é\n\\".repeat(4000)).as_bytes());
    }
}

#[test]
fn anything_outside_the_schema_is_invalid() {
    for (patch, words) in [
        (edits(r#"{"op":"delete","path":"f","hash":"x"}"#), "edit 1: unknown field `hash`"),
        (edits(r#"{"op":"delete","path":"f","to":"g"}"#), "`to` does not belong"),
        (edits(r#"{"op":"delete","path":"f","path":"g"}"#), "duplicate"),
        (edits(r#"{"op":"delete","path":"f","expect":null}"#), "expected a string"),
        (edits(r#"{"op":"delete","path":"f","expect":"absent"}"#), "`expect` takes"),
        (edits(r#"{"op":"move","path":"f"}"#), "unknown variant"),
        (edits(r#"{"op":"write","path":"f"}"#), "either"),
        (edits(r#"{"op":"write","path":"f","content_base64":"!"}"#), "malformed"),
        (edits(r#"{"op":"write","path":"f","content":"\ud83d"}"#), "surrogate"),
        (edits(r#"["delete","f"]"#), "expected an object"),
        (edits(""), "empty"),
        (replace("", "x"), "`old` is empty"),
        (replace("a", "b") + &replace("b", "c"), "more follows"),
        (r#"{"version":2,"edits":[]}"#.into(), "version 1"),
        (r#"{"edit":[]}"#.into(), "unknown field"),
        (r#"[{"op":"delete","path":"f"}]"#.into(), "a list"),
        ("```\n{\n\"edits\": [,]}".into(), "line 3"),
    ] {
        assert_refused(edit("a", patch), ErrorKind::Invalid, words);
    }
}

#[test]
fn the_manuals_examples_apply() {
    let manual = include_str!("../../../../docs/patch-formats.md");
    let examples: Vec<&str> = manual.split("```").skip(1).step_by(2).collect();
    assert_eq!(examples.len(), 3);
    for example in examples {
        let before = tree(&[
            ("greet.py", "def greet():\n    print(\"Hi\")\n"),
            ("old.txt", ""),
            ("notes.txt", ""),
        ]);
        let after = apply(before, format!("```{example}```\n")).unwrap();
        assert_eq!(after[&path("greet.py")], Entry::plain("def greet():\n    print(\"Hello\")\n"));
    }
}

#[test]
fn the_schema_and_the_parser_agree_on_each_edits_keys() {
    let schema: Value =
        serde_json::from_str(include_str!("../../../../docs/edits.schema.json")).unwrap();
    let values = json!({
        "path": "f", "to": "g", "old": "a", "new": "b", "content": "", "content_base64": "",
        "all": true, "executable": true, "expect": blake3::hash(b"").to_string(),
    });
    let parses = |edit: &Value| Patch::parse(edits(&edit.to_string()).as_bytes()).is_ok();
    for op in ["write", "replace", "delete", "rename"] {
        let shape = &schema["$defs"][op];
        let required =
            shape["required"].as_array().unwrap().iter().map(|key| key.as_str().unwrap());
        let mut minimal: Value = required.map(|key| (key, values[key].clone())).collect();
        minimal["op"] = json!(op);
        for (key, value) in values.as_object().unwrap() {
            let mut edit = minimal.clone();
            edit[key] = value.clone();
            if op == "write" && !key.starts_with("content") {
                edit["content"] = json!("");
            }
            assert_eq!(parses(&edit), shape["properties"].get(key).is_some(), "{edit}");
        }
    }
}
