//! A diff, then byte 1 and the file that it meets.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 1);
    let (text, file) = (parts.next().unwrap_or_default(), parts.next().unwrap_or(b"a\nb\na\n"));
    for start in [&b""[..], b"--- a/f\n+++ b/f\n@@", b"diff --git a/f b/f\n"] {
        interlock::fuzzing::apply(&[start, text].concat(), file);
    }
});
