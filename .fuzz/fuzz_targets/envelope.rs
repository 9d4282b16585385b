//! The inside of an envelope, then byte 1 and the file that it meets.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 1);
    let (text, file) = (parts.next().unwrap_or_default(), parts.next().unwrap_or(b"a\nb\na\n"));
    let patch = [b"*** Begin Patch\n*** Update File: f\n", text, b"\n*** End Patch\n"];
    interlock::fuzzing::apply(&patch.concat(), file);
});
