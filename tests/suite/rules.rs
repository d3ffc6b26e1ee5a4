//! The registry drives these tests: every linked rule is checked.

use bprop::v2::{Checker, Source};

use crate::support::on_two_threads;

#[test]
fn every_rule_passes_the_checker_to_second_order() {
    let built_in: Vec<_> = bprop::declarations().iter().filter(|one| one.module().starts_with("bprop_")).collect();
    let (kernels, with_rules): (Vec<_>, Vec<_>) =
        built_in.into_iter().copied().partition(|one| one.resolve().unwrap().source() == Source::Missing);
    let reports = on_two_threads(&with_rules, |one| Checker::new().order(2).declared(one));
    let mut failures: Vec<String> =
        reports.iter().filter_map(|report| Some(report.as_ref().err()?.to_string())).collect();
    let called: Vec<&str> = reports.iter().flatten().flat_map(|report| report.called()).map(|one| one.name()).collect();
    let unchecked = kernels.iter().filter(|kernel| !called.contains(&kernel.name()));
    failures
        .extend(unchecked.map(|kernel| format!("{kernel} has no rule, and no rule calls it as its backward kernel")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
