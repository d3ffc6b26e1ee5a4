//! Trees by name, shards, schedules, clipping and sparse gradients.

use std::collections::{BTreeMap, HashMap};

use bprop::v2::prelude::*;
use bprop::v2::train::{self, Adam, Schedule, Sgd, clip_by_norm};

use crate::support::*;

#[derive(Clone, Tree)]
enum Block {
    Dense {
        r#type: Tensor,
        #[tree(frozen)]
        scale: Option<Tensor>,
        #[tree(skip)]
        width: usize,
    },
    Pair(Box<Block>, Frozen<Tensor>),
}

fn names(tree: &impl Tree) -> Vec<String> {
    tree.named_tensors().into_iter().map(|(name, _)| name).collect()
}

#[test]
fn a_name_is_the_path_of_its_tensor() {
    let one = || scalar(1.0);
    let block = Block::Pair(Box::new(Block::Dense { r#type: one(), scale: Some(one()), width: 3 }), Frozen(one()));
    assert_eq!(names(&block), ["Pair.0.Dense.type", "Pair.0.Dense.scale", "Pair.1"]);
    let borrowed = String::from("größe");
    let maps = (
        HashMap::from([(&borrowed[..], vec![one()]), ("a", vec![one()])]),
        BTreeMap::from([(-7, one())]),
        BTreeMap::from([((1, 2), one())]),
    );
    assert_eq!(names(&maps), ["0.a.0", "0.größe.0", "1.-7", "2.#0"]);
}

#[cfg(feature = "safetensors")]
#[test]
fn a_run_that_is_saved_and_loaded_at_every_step_is_the_same_to_the_bit() -> Result<()> {
    let (folder, schedule) = (tempfile::tempdir().unwrap(), Schedule::cosine(0.1, 0.01, 6).with_warmup(2));
    let path = folder.path().join("state.safetensors");
    let weights = (Tensor::from([1.0f32, -2.0]), Tensor::from([0.5, 3.0]).cast(DType::BF16), Frozen(scalar(7.0)));
    let fresh = (weights.clone(), Adam::new(0.0).with_weight_decay(0.1).with_state_for(&weights));
    let (mut straight, mut resumed) = (fresh.clone(), fresh.clone());
    for step in 0..6 {
        for (weights, adam) in [&mut straight, &mut resumed] {
            let (gradients, _) = clip_by_norm(&weights.map_tensors(|w| w.sin()), 0.5)?;
            adam.set_rate(schedule.rate(step));
            adam.step(weights, &gradients)?;
        }
        train::save_tree(&path, &resumed)?;
        resumed = train::load_tree(&path, &fresh)?;
    }
    let all = |state: &(_, Adam)| Vec::from_iter(state.named_tensors().into_iter().map(|(_, x)| values(x)));
    assert!(all(&resumed) == all(&straight) && all(&resumed) != all(&fresh));
    let message = train::load_tree(&path, &(weights, Adam::new(0.0))).unwrap_err().to_string();
    assert!(message.contains("no place for `1.masters.0`") && message.contains("with_state_for"), "{message}");
    Ok(())
}

#[test]
fn a_mismatch_names_its_leaf() {
    let map = |name: &str, tensor: Tensor| BTreeMap::from([(name.to_owned(), tensor)]);
    let refusal = |given| map("weight", scalar(0.0)).with_named_tensors(&given).unwrap_err().to_string();
    assert_eq!(refusal(map("weights", scalar(0.0))), "the tensor `weight` is missing; did you mean `weights`?");
    assert_eq!(refusal(map("weight", Tensor::from([1f32]))), "`weight` is f32[1], where the tree has f64[]");
    let twins = BTreeMap::from([("a", map("b.c", scalar(0.0))), ("a.b", map("c", scalar(0.0)))]);
    assert!(twins.with_named_tensors(&map("a.b.c", scalar(0.0))).unwrap_err().to_string().contains("two tensors"));
}

#[cfg(feature = "safetensors")]
#[test]
fn shards_load_by_their_index_and_only_from_its_folder() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let index = root.path().join("model/model.safetensors.index.json");
    std::fs::create_dir(index.parent().unwrap()).unwrap();
    for (shard, name, value) in [("1", "a", 1.0), ("2", "b", 2.0), ("../3", "b", 3.0), ("plain.json", "a", 4.0)] {
        train::save(index.with_file_name(shard), [(name, &scalar(value))])?;
    }
    let load = |text: &str| std::fs::write(&index, text).map(|()| train::load(&index)).unwrap();
    let listing =
        |shard| format!(r#"{{"metadata": {{"total_size": 16}}, "weight_map": {{"a": "1", "b": "{shard}"}}}}"#);
    assert_eq!(Vec::from_iter(load(&listing("2"))?.values().flat_map(values)), [1.0, 2.0]);
    assert_eq!(values(&train::load(index.with_file_name("plain.json"))?["a"]), [4.0]);
    let bad = [("../3", "outside the folder"), ("9", "its shard `9`"), ("1", "`b`")].map(|(a, b)| (listing(a), b));
    for (text, phrase) in bad.into_iter().chain([("{}".into(), "no `weight_map`"), ("{".into(), "not an index")]) {
        assert_refused(load(&text), bprop::ErrorKind::General, &["index.json", phrase]);
    }
    Ok(())
}

#[test]
fn a_schedule_rises_and_then_falls() {
    let rates = Vec::from_iter((0..12).map(|step| Schedule::cosine(2.0, 0.5, 10).with_warmup(4).rate(step)));
    assert!(rates[..4] == [0.5, 1.0, 1.5, 2.0] && rates[4..=10].is_sorted_by(|a, b| a > b) && rates[10..] == [0.5; 2]);
    assert_eq!([0, 1, usize::MAX].map(|step| Schedule::constant(1.0).with_warmup(2).rate(step)), [0.5, 1.0, 1.0]);
}

#[test]
fn clipping_is_exact_below_the_bound_and_does_not_overflow_above_it() -> Result<()> {
    let clip = |x: &Tensor| clip_by_norm(x, 10.0);
    for clip in [&clip as &dyn Fn(&Tensor) -> _, &jit(clip)] {
        assert_eq!(values(&clip(&Tensor::from([0.1, 0.0]))?.0), [0.1, 0.0]);
        assert_eq!(values(&clip(&Tensor::from([0.0, 0.0]))?.0), [0.0, 0.0]);
        assert_eq!(values(&clip(&(Tensor::from([3f32, 4.0]) * 2f64.powi(100)))?.0), [6.0, 8.0]);
        assert_eq!(values(&clip(&Tensor::from([3e4, 4e4]).cast(DType::F16))?.0), [6.0, 8.0]);
        assert!(values(&clip(&Tensor::from([f64::NAN, 1.0]))?.0).iter().all(|x| x.is_nan()));
    }
    let rows = Tensor::from([2i64, -1, 0, 2]).row_tensor(Tensor::from([[10.0], [99.0], [40.0], [20.0]]), [9, 1]);
    let (clipped, norm) = clip(&rows)?;
    assert!(clipped.is_row_sparse() && values(&norm) == [50.0] && values(&clipped.to_dense())[..3] == [8.0, 0.0, 6.0]);
    Ok(())
}

fn assert_steps_as_if_dense<O: Tree + Clone>(fresh: O, step: fn(&mut O, &mut Tensor, &Tensor) -> Result<()>) {
    let loss = |table: &Tensor, ids: &Tensor| table.embedding_lookup(ids, 0).sin().sum();
    let advance = |is_sparse| {
        move |((table, optimizer), ids): &((Tensor, O), Tensor)| {
            let (_, gradient) = if is_sparse {
                value_and_sparse_grad(loss)(table, ids)
            } else {
                value_and_grad_with(loss)(table, ids)
            }?;
            let (mut table, mut optimizer) = (table.clone(), optimizer.clone());
            step(&mut optimizer, &mut table, &clip_by_norm(&gradient, 1.0)?.0).map(|()| (table, optimizer))
        }
    };
    let trained = |advance: &dyn Fn(&_) -> Result<(Tensor, O)>| {
        let start = (Tensor::linspace(DType::F64, 0.0, 1.0, 10).reshape([5, 2]), fresh.clone());
        [[1i64, 3, 1], [0, 0, 4]].into_iter().fold(start, |state, ids| advance(&(state, ids.into())).unwrap()).0
    };
    for sparse in [trained(&advance(true)), trained(&jit(advance(true)))] {
        assert!(values(&(sparse - trained(&advance(false))).abs().max())[0] < 1e-12);
    }
}

#[test]
fn a_row_sparse_gradient_gives_the_step_of_the_dense_one() {
    assert_steps_as_if_dense(Adam::new(0.1).with_weight_decay(0.1), Adam::step);
    assert_steps_as_if_dense(Sgd::new(0.1).with_momentum(0.9), Sgd::step);
}

#[test]
fn a_sparse_weight_keeps_its_pattern() -> Result<()> {
    let mut matrix = Tensor::from([[0i64, 1], [1, 0]]).coo_tensor(Tensor::from([1.0, 2.0]), [2, 2]);
    let gradient = grad(|matrix: &Tensor| matrix.to_dense().square().sum())(&matrix)?;
    Sgd::new(0.25).with_state_for(&matrix).step(&mut matrix, &clip_by_norm(&gradient, 9.0)?.0)?;
    assert_eq!(values(&matrix.coo_values()), [0.5, 1.0]);
    Ok(())
}
