//! `#[derive(Tree)]`

use bprop::prelude::*;

use crate::{gradient, values};

#[derive(Tree)]
struct Layer {
    weight: Tensor,
    #[tree(frozen)]
    offset: Tensor,
    #[tree(skip)]
    repeats: usize,
}

#[derive(Tree)]
struct Labelled<T, L>(T, #[tree(skip)] L);

#[derive(Tree)]
enum Network<T: Tree> {
    Identity,
    One(T),
    Sequence { parts: Vec<Network<T>> },
}

impl Network<Layer> {
    fn apply(&self, x: Tensor) -> Tensor {
        match self {
            Self::Identity => x,
            Self::One(layer) => (0..layer.repeats).fold(x, |x, _| x * &layer.weight) + &layer.offset,
            Self::Sequence { parts } => parts.iter().fold(x, |x, part| part.apply(x)),
        }
    }
}

fn layer(weight: f64, repeats: usize) -> Network<Layer> {
    Network::One(Layer { weight: Tensor::scalar(weight), offset: Tensor::scalar(1.0), repeats })
}

#[test]
fn gradients_come_back_in_the_same_structure() {
    let network = Labelled(Network::Sequence { parts: vec![layer(3.0, 2), Network::Identity, layer(5.0, 1)] }, "label");
    let gradients = gradient(|network: &Labelled<Network<Layer>, _>| network.0.apply(Tensor::scalar(1.0)), &network);
    assert_eq!(gradients.tensors().into_iter().flat_map(values).collect::<Vec<_>>(), [30.0, 10.0]);
    let Labelled(Network::Sequence { parts }, "label") = gradients else { panic!("another variant or label") };
    let Network::One(first) = &parts[0] else { panic!("another variant") };
    assert_eq!((values(&first.offset), first.repeats), (vec![0.0], 2));
}

#[test]
fn variants_and_skipped_fields_are_part_of_the_structure() {
    let fits = |other| layer(3.0, 2).zip_tensors(&other, |a, b| a + b).tensors()[0].error().is_none();
    assert!(fits(layer(4.0, 2)));
    assert!(!fits(layer(3.0, 1)));
    assert!(!fits(Network::Identity));
}
