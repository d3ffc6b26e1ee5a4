//! The registry drives these tests: every linked rule is checked.

use crate::support::on_two_threads;

#[test]
fn every_rule_passes_the_checker_to_second_order() {
    let built_in: Vec<_> =
        bprop::declarations().iter().copied().filter(|one| one.module().starts_with("bprop_")).collect();
    // The checker only notes that a rule which claims complex numbers gives an error on them.
    let blames_dtype =
        |cause: &str| ["not c128", "take c128", "complex numbers"].iter().any(|words| cause.contains(words));
    let is_false_claim = |note: &&String| {
        // These give such numbers, and take real ones.
        let (call, cause) = note.split_once("gives an error").unwrap_or_default();
        call.contains("c128[")
            && !["Complex on", "RealFourier"].iter().any(|name| call.starts_with(name))
            && blames_dtype(cause)
    };
    let failure = |one: &&bprop::Declaration| match bprop::v2::Checker::new().declared(one) {
        Ok(report) => report.notes().iter().find(is_false_claim).cloned(),
        Err(error) => Some(error.to_string()),
    };
    let failures: Vec<String> = on_two_threads(&built_in, failure).into_iter().flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
