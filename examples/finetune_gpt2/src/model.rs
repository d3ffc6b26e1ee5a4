//! GPT-2 as one function of its weights.

use std::collections::BTreeMap;

use bprop::v2::prelude::*;
use serde::Deserialize;

/// The tensors of a model, under the names that `transformers` gives them.
pub type Weights = BTreeMap<String, Tensor>;

/// What is needed of `config.json`.
#[derive(Deserialize)]
pub struct Config {
    pub layer_norm_epsilon: f64,
    pub n_head: usize,
    pub n_layer: usize,
    pub n_positions: usize,
    /// Whether scores are divided by the root of a head's width.
    #[serde(default = "yes")]
    pub scale_attn_weights: bool,
    /// Whether they are divided by the number of their layer, from 1.
    #[serde(default)]
    pub scale_attn_by_inverse_layer_idx: bool,
}

fn yes() -> bool {
    true
}

/// The mean cross-entropy of each token of `text [batch, length + 1]` after the first, given those before it.
pub fn loss(weights: &Weights, config: &Config, text: &Tensor) -> Result<Tensor> {
    let get = |name: &str| {
        weights.get(&format!("transformer.{name}")).ok_or_else(|| error!(Value, "the model has no tensor `{name}`"))
    };
    let pair = |layer: &str| Result::<_>::Ok((get(&format!("{layer}.weight"))?, get(&format!("{layer}.bias"))?));
    let linear = |x: &Tensor, layer: &str| pair(layer).map(|(weight, bias)| x.matmul(weight) + bias);
    let norm =
        |x: &Tensor, layer: &str| pair(layer).map(|(gain, bias)| x.layer_norm(gain, bias, config.layer_norm_epsilon).0);

    let (batch, length) = (text.shape()[0], text.shape()[1] - 1);
    let [tokens, targets] = [0, 1].map(|start| text.slice([0, start], [batch, length]));
    let (embedding, places) = (get("wte.weight")?, get("wpe.weight")?.slice([0, 0], [length as i64, -1]));

    let mut x = (embedding.gather(&tokens, 0) + places).reshape([(batch * length) as i64, -1]);
    for layer in 0..config.n_layer {
        let block = format!("h.{layer}");
        let joined = linear(&norm(&x, &format!("{block}.ln_1"))?, &format!("{block}.attn.c_attn"))?;
        let heads = |part: Tensor| part.reshape([batch as i64, length as i64, config.n_head as i64, -1]);
        let [query, key, value] = joined.split(1, 3usize).array().map(|part| heads(part).swap_axes(1, 2));
        let width = if config.scale_attn_weights { key.meta()?.shape()[3] } else { 1 };
        let depth = if config.scale_attn_by_inverse_layer_idx { layer + 1 } else { 1 };
        let attention =
            FlashAttentionScore { scale_value: Some(1.0 / ((width as f64).sqrt() * depth as f64)), causal: true };
        let mixed = attention.call::<Tensor>((query, key, value)).swap_axes(1, 2);
        x += linear(&mixed.reshape(x.shape()), &format!("{block}.attn.c_proj"))?;

        let hidden = linear(&norm(&x, &format!("{block}.ln_2"))?, &format!("{block}.mlp.c_fc"))?.gelu();
        x += linear(&hidden, &format!("{block}.mlp.c_proj"))?;
    }
    let logits: Tensor = MatMul { transpose_a: false, transpose_b: true }.call((norm(&x, "ln_f")?, embedding));
    Ok(CrossEntropyLoss::default().call((logits, targets.flatten_all())))
}
