//! The tests of `ranks`, in each tier and on each number of ranks.

use std::process::Command;

use crate::launch::*;
use crate::ranks::TIER;

fn assert_passes(command: &mut Command, ranks: usize) {
    let Ended { succeeded, text } = watch(command);
    assert!(succeeded && text.matches(" 0 failed").count() == ranks && !text.contains(" 0 passed"), "{text}");
}

#[test]
fn one_rank_passes_with_the_native_rules() {
    assert_passes(alone("ranks::rules").env(TIER, "native"), 1);
}

#[cfg(feature = "mpi")]
#[test]
fn two_and_four_pass_in_both_tiers() {
    for ranks in [2, 4] {
        assert_passes(on_ranks(ranks, "ranks::").env(TIER, "fallback"), ranks);
        assert_passes(on_ranks(ranks, "ranks::").args(["--skip", "training"]).env(TIER, "native"), ranks);
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_rank_without_the_feature_refuses_to_work_alone() {
    let Ended { succeeded, text } = watch(alone("ranks::rules").env("OMPI_COMM_WORLD_SIZE", "2"));
    assert!(!succeeded && text.contains("2 ranks were started") && text.contains("`mpi` feature"), "{text}");
}
