//! The registry drives these tests: every linked rule is checked.

#[test]
fn every_rule_passes_the_checker_to_second_order() {
    let built_in = bprop::declarations().iter().filter(|declaration| declaration.module().starts_with("bprop_"));
    let failures: Vec<String> = built_in.filter_map(|one| one.check(2).err()).map(|error| error.to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
