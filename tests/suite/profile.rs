//! The profile of a step.

use bprop::inspect::{Profile, profile};
use bprop::prelude::*;

fn rows(profile: &Profile) -> Vec<(String, u64, u64)> {
    let entries = profile.entries().iter();
    let mut rows: Vec<_> = entries.map(|entry| (entry.primitives().join(" "), entry.calls(), entry.bytes())).collect();
    rows.sort();
    rows
}

fn wave(x: &Tensor) -> Tensor {
    (x.sin() * x).sin()
}

#[test]
fn eager_calls_and_fused_groups_are_counted() {
    let x = Tensor::ones(DType::F32, [100]);
    assert_eq!(rows(&profile(|| wave(&x)).1), [("Mul".into(), 1, 1200), ("Sin".into(), 2, 1600)]);
    let compiled = jit(wave);
    let (_, twice) = profile(|| [compiled(&x).unwrap(), compiled(&x).unwrap()]);
    assert_eq!(rows(&twice), [("Sin Mul Sin".into(), 2, 1600)]);
    assert!(twice.to_string().contains(" 2    1.6 KiB  fused: Sin*2 Mul\n"), "{twice}");
}

#[test]
fn the_backward_pass_is_counted_and_no_time_twice() {
    let (_, step) = profile(|| grad(|x: &Tensor| wave(x).sum())(&Tensor::ones(DType::F64, [100])).unwrap());
    for name in ["Cos", "Add"] {
        assert!(step.entries().iter().any(|entry| entry.primitives().contains(&name)), "{step}");
    }
    assert!(step.entries().iter().map(|entry| entry.time()).sum::<std::time::Duration>() <= step.elapsed());
}

#[test]
fn profiles_nest_and_see_only_their_thread() {
    let x = Tensor::ones(DType::F32, [1]);
    let (inner, outer) = profile(|| {
        std::thread::scope(|scope| scope.spawn(|| x.exp()).join().unwrap());
        profile(|| x.sin()).0.cos();
        profile(|| x.sin()).1
    });
    assert_eq!(rows(&inner), [("Sin".into(), 1, 8)]);
    assert_eq!(rows(&outer), [("Cos".into(), 1, 8), ("Sin".into(), 2, 16)]);
}
