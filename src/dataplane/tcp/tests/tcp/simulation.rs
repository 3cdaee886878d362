//! Whole connections over bad paths. `TCP_SEED=N` runs one seed alone.

use std::time::Duration;

use fastrand::Rng;

use crate::network::{Conditions, Outcome, run};

const SEEDS: u64 = 10_000;

fn conditions(rng: &mut Rng) -> Conditions {
    fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
        choices[rng.usize(..choices.len())]
    }
    let mut length = || {
        let most = one_of(rng, &[0, 100, 5000, 50_000, 50_000, 200_000, 700_000]);
        rng.usize(..=most)
    };
    let lengths = [length(), length()];
    // Half of the streams wrap, or cross the point where a signed comparison would.
    let initial_sequences = lengths.map(|length| match rng.u8(..4) {
        0 => u32::MAX - rng.u32(..=length as u32 + 1),
        1 => u32::MAX / 2 - rng.u32(..=length as u32 + 1),
        _ => rng.u32(..),
    });
    Conditions {
        lengths,
        initial_sequences,
        mss: one_of(rng, &[536, 1460, 1460, 8960]),
        largest_payload: one_of(rng, &[0, 10_000, 65_535]),
        pool_limit: one_of(rng, &[0, 200_000, 64 << 20, 64 << 20, 64 << 20, 64 << 20]),
        delay: Duration::from_micros(one_of(rng, &[20, 1000, 10_000, 150_000])),
        loss: one_of(rng, &[0.0, 0.01, 0.05, 0.15]),
        duplication: one_of(rng, &[0.0, 0.02, 0.2]),
        reordering: one_of(rng, &[0.0, 0.02, 0.3]),
        full_port: one_of(rng, &[0.0, 0.0, 0.1]),
        stalls: one_of(rng, &[0.0, 0.02, 0.3]),
        without_sack: rng.u8(..5) == 0,
        without_timestamps: rng.u8(..5) == 0,
        without_scaling: rng.u8(..5) == 0,
        black_hole: usize::MAX,
        cut_after: if rng.u8(..50) == 0 { rng.usize(..100) } else { usize::MAX },
    }
}

fn is_complete(conditions: &Conditions, outcome: &Outcome) -> bool {
    outcome.read == [conditions.lengths[1], conditions.lengths[0]]
}

fn check(conditions: &Conditions, seed: u64) -> Outcome {
    let outcome = run(conditions, seed);
    for side in 0..2 {
        assert!(outcome.ended[side] || outcome.reset[side], "neither an end nor a reset");
        assert!(!outcome.ended[side] || outcome.read[side] == conditions.lengths[1 - side], "a short stream ended");
    }
    if conditions.loss <= 0.01 && conditions.cut_after == usize::MAX {
        assert!(is_complete(conditions, &outcome) && outcome.ended == [true; 2], "a needless reset: {outcome:?}");
    }
    outcome
}

#[test]
fn every_byte_or_a_reset_is_delivered() {
    let chosen = std::env::var("TCP_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let (mut failed, mut cut_short, mut with_zero_windows) = (Vec::new(), 0, 0);
    for seed in chosen.map_or(0..SEEDS, |seed| seed..seed + 1) {
        let conditions = conditions(&mut Rng::with_seed(seed));
        let outcome = std::panic::catch_unwind(|| check(&conditions, seed));
        let outcome = outcome.unwrap_or_else(|_| panic!("TCP_SEED={seed} failed: {conditions:?}"));
        with_zero_windows += usize::from(outcome.zero_windows > 0);
        match (is_complete(&conditions, &outcome), conditions.cut_after) {
            (true, _) => {}
            (false, usize::MAX) => failed.push(seed),
            (false, _) => cut_short += 1,
        }
    }
    println!("reset on a live path: {failed:?}; on a cut path: {cut_short}; with zero windows: {with_zero_windows}");
    assert!(failed.len() <= 10, "these seeds were reset although the path lived: {failed:?}");
    assert!(chosen.is_some() || (cut_short > 50 && with_zero_windows > 500), "the faults did not bite");
}

fn transfer(length: usize, conditions: Conditions) -> Outcome {
    let outcome = run(&Conditions { lengths: [length, 0], ..conditions }, 1);
    assert_eq!(outcome.read, [0, length]);
    println!("{outcome:?}");
    outcome
}

#[test]
fn the_windows_grow_to_fill_a_long_path() {
    let outcome = transfer(60 << 20, Conditions::default());
    // Slow start takes nine round trips of 20 ms, and the rest nine more at 6 MiB each.
    assert!(outcome.duration < Duration::from_millis(450));
    assert_eq!(outcome.retransmissions, 0);
}

/// Goodput as a multiple of what Mathis's model gives Reno.
fn share_of_reno(loss: f32, length: u32) -> f64 {
    let outcome = transfer(length as usize, Conditions { loss, ..Conditions::default() });
    assert!(outcome.retransmissions <= outcome.lost);
    f64::from(length) / outcome.duration.as_secs_f64() / (1448.0 / 0.020 * (1.5 / f64::from(loss)).sqrt())
}

#[test]
fn light_loss_is_borne_and_heavy_loss_slows_us_as_it_does_reno() {
    let (light, heavy) = (share_of_reno(0.01, 20 << 20), share_of_reno(0.04, 4 << 20));
    assert!(light > 3.0 && (0.7..1.4).contains(&heavy), "{light} and {heavy}");
}

#[test]
fn on_a_short_path_losses_are_repaired_without_timeouts() {
    let delay = Duration::from_micros(50);
    let outcome = transfer(20 << 20, Conditions { loss: 0.01, delay, ..Conditions::default() });
    assert!(outcome.lost > 100 && outcome.duration < Duration::from_millis(300));
}

#[test]
fn a_path_that_silently_drops_large_segments_is_still_crossed() {
    for black_hole in [1300, 600] {
        let outcome = transfer(300_000, Conditions { black_hole, ..Conditions::default() });
        assert!(outcome.duration < Duration::from_secs(15));
    }
}
