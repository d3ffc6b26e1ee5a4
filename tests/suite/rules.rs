//! The registry drives these tests: every linked rule is checked.

use crate::support::on_two_threads;

#[test]
fn every_rule_passes_the_checker_to_second_order() {
    let built_in: Vec<_> =
        bprop::declarations().iter().copied().filter(|one| one.module().starts_with("bprop_")).collect();
    // The checker only notes that a rule which claims complex numbers gives an error on them.
    // A maximum of them has no meaning, nor has a cast to a real dtype.
    let is_meant = |note: &str| note.starts_with("AllReduce{op=\"m") || note.contains("would lose the imaginary part");
    let is_false_claim = |note: &&String| note.contains("c128[") && note.contains("gives an error") && !is_meant(note);
    let failure = |one: &&bprop::Declaration| match bprop::v2::Checker::new().declared(one) {
        Ok(report) => report.notes().iter().find(is_false_claim).cloned(),
        Err(error) => Some(error.to_string()),
    };
    let failures: Vec<String> = on_two_threads(&built_in, failure).into_iter().flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
