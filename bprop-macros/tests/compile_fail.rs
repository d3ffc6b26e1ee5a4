//! Each file in `ui` makes one mistake, and its `.stderr` holds what the compiler says.
//!
//! `TRYBUILD=overwrite cargo test -p bprop-macros --test compile_fail` records the messages anew.

use std::fs;

#[test]
fn mistakes_give_the_recorded_messages() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}

#[test]
fn one_mistake_gives_one_message() {
    let paths = fs::read_dir("tests/ui").unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "stderr")) {
        let recorded = fs::read_to_string(&path).unwrap();
        let messages = recorded.lines().filter(|line| line.starts_with("error") || line.starts_with("warning"));
        // A macro cannot tell whether a type is a primitive, and rustc objects to each use of its `Grads`.
        let expected = if path.ends_with("rule_not_a_primitive.stderr") { 3 } else { 1 };
        assert_eq!(messages.count(), expected, "{}", path.display());
    }
}
