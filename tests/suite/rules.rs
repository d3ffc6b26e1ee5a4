//! The registry drives these tests: every linked rule is checked.

use crate::support::on_two_threads;

#[test]
fn every_rule_passes_the_checker_to_second_order() {
    let built_in: Vec<_> = bprop::declarations().iter().filter(|one| one.module().starts_with("bprop_")).collect();
    let failures: Vec<String> = on_two_threads(&built_in, |one| one.check(2).err().map(|error| error.to_string()))
        .into_iter()
        .flatten()
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
