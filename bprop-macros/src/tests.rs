//! The words that the macros know are public API, which rustdoc does not see.

use crate::{forward, primitive, rule, tree};

#[test]
fn the_options_are_those_of_the_snapshot() {
    let lists: [(&str, &[&str]); 6] = [
        ("#[primitive(_)]", &primitive::options::OPTIONS),
        ("#[forward] fn _", &forward::ast::FUNCTIONS),
        ("#[forward] fn _", &forward::ast::OTHER_PASSES),
        ("#[forward] fn _", &forward::ast::ROW_SHORTCUT),
        ("#[bprop(_)]", &rule::ast::OPTIONS),
        ("#[tree(_)]", &tree::OPTIONS),
    ];
    let mut lines: Vec<String> =
        lists.iter().flat_map(|(form, words)| words.iter().map(|word| form.replace('_', word) + "\n")).collect();
    lines.sort();
    lines.dedup();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/api/macros.txt");
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(path, lines.concat()).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), lines.concat(), "a line that goes breaks a user's program");
}

#[test]
fn no_new_word_takes_a_name_that_was_free() {
    assert_eq!(forward::ast::FUNCTIONS.len(), 11, "a user's helper may have that name; see CONTRIBUTING.md");
    assert_eq!(primitive::valid::RESERVED.len(), 3, "a user's input or attribute may have that name");
}
