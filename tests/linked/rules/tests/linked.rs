//! A program that links both crates, and names the one with the rules only in a `use`.

use bprop::prelude::*;
use bprop::{Source, resolve};
use linked_primitives::{CONTESTED_LINE, ContestedExt, Cube, CubeExt, TripleExt};
use linked_rules as _;

fn slope_at_two(f: impl Fn(&Tensor) -> Tensor) -> Result<f64> {
    grad(f)(&Tensor::scalar(2.0))?.item()
}

fn file_of_rule(name: &str) -> Result<String> {
    Ok(resolve(name)?.handle().expect("a rule is linked").location().file().replace('\\', "/"))
}

#[test]
fn a_primitive_of_another_crate_is_found_by_name() -> Result<()> {
    let declaration = bprop::declaration("Cube")?;
    assert_eq!(declaration.to_string(), "Cube(x; factor=1.0) -> y");
    assert_eq!(declaration.module(), "linked_primitives");
    Ok(())
}

#[test]
fn a_rule_serves_the_primitive_of_another_crate() -> Result<()> {
    assert_eq!(file_of_rule("Cube")?, "tests/linked/rules/src/lib.rs");
    assert_eq!(slope_at_two(|x| x.cube())?, 12.0);
    bprop::check(Cube { factor: 0.5 })
}

#[test]
fn replace_supersedes_a_built_in_rule() -> Result<()> {
    assert_eq!(file_of_rule("Neg")?, "tests/linked/rules/src/lib.rs");
    assert_eq!(slope_at_two(|x| -x)?, -100.0);
    assert_eq!(jit(grad(|x: &Tensor| -x))(&Tensor::scalar(2.0))?.item::<f64>()?, -100.0);
    Ok(())
}

#[test]
fn two_rules_in_one_tier_are_an_error_with_both_places() {
    let rules = include_str!("../src/lib.rs");
    let line = rules.lines().position(|line| line == r#"#[bprop("Contested")]"#).unwrap() + 1;
    for error in [resolve("Contested").unwrap_err(), slope_at_two(|x| x.contested()).unwrap_err()] {
        let message = error.to_string().replace('\\', "/");
        assert_eq!(error.primitive(), Some("Contested"));
        assert!(message.contains(&format!("primitives/src/lib.rs:{CONTESTED_LINE}")), "{message}");
        assert!(message.contains(&format!("rules/src/lib.rs:{line}")), "{message}");
    }
}

#[test]
fn two_rules_for_one_name_spoil_no_other() -> Result<()> {
    let unresolved = bprop::declarations().iter().filter(|declaration| declaration.resolve().is_err());
    assert_eq!(unresolved.map(|declaration| declaration.name()).collect::<Vec<_>>(), ["Contested"]);
    assert_eq!(Tensor::scalar(2.0).contested().item::<f64>()?, 4.0);
    Ok(())
}

#[test]
fn a_native_rule_and_a_fallback_are_no_error() -> Result<()> {
    assert_eq!(resolve("Triple")?.source(), Source::Native);
    assert_eq!(slope_at_two(|x| x.triple())?, 3.0);
    bprop::deny("Triple")?;
    assert_eq!(resolve("Triple")?.source(), Source::Fallback);
    assert_eq!(slope_at_two(|x| x.triple())?, 300.0);
    Ok(())
}
