//! Three versions of a file, with byte 1 between them.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [old, new, other] = input.splitn(3, |&byte| byte == 1).collect::<Vec<_>>()[..] {
        interlock::fuzzing::round_trip(old, new, other);
    }
});
