#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = walfeed_fuzz::values(input));
