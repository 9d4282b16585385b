//! The inside of a list of JSON edits, then byte 1 and the file that it meets.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 1);
    let (text, file) = (parts.next().unwrap_or_default(), parts.next().unwrap_or(b"a\nb\na\n"));
    for (start, end) in [("", ""), (r#"{"op":"replace","path":"f","old":""#, r#""}"#)] {
        let patch = [br#"{"edits":["#, start.as_bytes(), text, end.as_bytes(), b"]}"];
        interlock::fuzzing::apply(&patch.concat(), file);
    }
});
