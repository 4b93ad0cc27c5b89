#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    walfeed_fuzz::pgoutput(input);
});
