//! A quick, seeded run of the fuzz targets over damaged copies of their seeds.

#[path = "../../fuzz/parsers.rs"]
mod targets;

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

fn survives_damage(name: &str, target: fn(&[u8]) -> usize, rounds: usize) {
    let directory = format!("{}/tests/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let seed = fs::read(&path).unwrap();
        assert!(target(&seed) > 1, "{path:?} does not get far into the parser");
        let mut random = StdRng::seed_from_u64(7);
        for _ in 0..rounds {
            let mut input = seed.clone();
            (0..random.random_range(1..4)).for_each(|_| damage(&mut input, &seed, &mut random));
            let survived = std::panic::catch_unwind(|| target(&input)).is_ok();
            assert!(survived, "{name} fails on {}", input.escape_ascii());
        }
    }
}

/// Replaces a few bytes by nothing, by a random one, or by a piece of the seed.
fn damage(input: &mut Vec<u8>, seed: &[u8], random: &mut StdRng) {
    let mut piece = |length: usize, most: usize| {
        let start = random.random_range(0..=length);
        start..length.min(start + random.random_range(0..most))
    };
    let (place, copied) = (piece(input.len(), 4), piece(seed.len(), 60));
    let choices = [&[], &[random.random()][..], &seed[copied]];
    input.splice(place, choices[random.random_range(0..3)].iter().copied());
}

#[test]
fn damaged_frames_parse_alike_however_they_are_cut() {
    survives_damage("frames", targets::frames, 3000);
}

#[test]
fn damaged_pgoutput_gives_whole_rows_or_an_error() {
    survives_damage("pgoutput", targets::pgoutput, 3000);
}

#[test]
fn damaged_test_decoding_gives_whole_rows_or_an_error() {
    survives_damage("test_decoding", targets::test_decoding, 3000);
}

#[test]
fn damaged_values_give_valid_json_or_an_error() {
    survives_damage("values", targets::values, 1000);
}
