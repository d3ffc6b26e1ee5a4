//! What a Python package needs of this crate, which `bprop-python` does not know.

use bprop_python::__private::Training;

use crate::training::{Adam, OptimizerExt, Schedule, Sgd, TreeExt, clip_by_norm, load, save_with_metadata};
use crate::{Result, Tensor, Tree, ensure, error};

/// The optimisers and the tensor files, on flat lists.
pub const TRAINING: Training = Training {
    start,
    step,
    clip: clip_by_norm,
    rate: |[peak, last], [steps, warmup, step]| Schedule::cosine(peak, last, steps).with_warmup(warmup).rate(step),
    load: |path| Ok(load(path)?.into_iter().collect()),
    save: |path, named, metadata| {
        let metadata: Vec<_> = metadata.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        save_with_metadata(path, named.iter().map(|(name, tensor)| (name, tensor)), &metadata)
    },
};

fn start(name: &str, settings: &[f64], weights: &Vec<Tensor>) -> Result<Vec<(String, Tensor)>> {
    Ok(match (name, settings) {
        ("Sgd", &[rate, momentum]) => named(&Sgd::new(rate).with_momentum(momentum).with_state_for(weights)),
        ("Adam", &[rate, beta1, beta2, epsilon, decay]) => {
            let adam = Adam::new(rate).with_betas(beta1, beta2).with_epsilon(epsilon).with_weight_decay(decay);
            named(&adam.with_state_for(weights))
        }
        _ => return Err(error!(Value, "no optimiser `{name}` has {} settings", settings.len())),
    })
}

fn step(name: &str, state: Vec<Tensor>, mut weights: Vec<Tensor>, gradients: &Vec<Tensor>) -> Result<[Vec<Tensor>; 2]> {
    let state = if name == "Sgd" {
        let mut sgd = restored(Sgd::new(0.0), state, &weights)?;
        sgd.step(&mut weights, gradients).map(|()| owned(&sgd))
    } else {
        let mut adam = restored(Adam::new(0.0), state, &weights)?;
        adam.step(&mut weights, gradients).map(|()| owned(&adam))
    };
    Ok([weights, state?])
}

fn named(optimizer: &impl Tree) -> Vec<(String, Tensor)> {
    optimizer.named_tensors().into_iter().map(|(name, tensor)| (name, tensor.clone())).collect()
}

fn owned(optimizer: &impl Tree) -> Vec<Tensor> {
    optimizer.tensors().into_iter().cloned().collect()
}

fn restored<O: OptimizerExt>(blank: O, state: Vec<Tensor>, weights: &Vec<Tensor>) -> Result<O> {
    let (blank, mut state) = (blank.with_state_for(weights), state.into_iter());
    ensure!(blank.tensors().len() == state.len(), Value, "this optimiser holds the state of other parameters");
    Ok(blank.map_tensors(|own| state.next().unwrap_or_else(|| own.clone())))
}
