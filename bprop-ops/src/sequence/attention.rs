//! Scaled dot-product attention.

use crate::batching::Larger;
use crate::checks::{extents, require_broadcasts, require_shape};
use crate::compute::attention::{Attention, Mask};
use crate::compute::views::elements;
use crate::prelude::*;
use crate::pullback::pulled_back;
use crate::ranges::counting;
use crate::shape::route::strides;

/// `softmax(scale_value query · keyᵀ + bias) · value` for each head, which never holds all its scores.
///
/// `query` is `[N, H, L, D]`, `key` is `[N, G, S, D]` and `value` is `[N, G, S, E]`. Each run of `H / G` heads shares
/// one of the keys. `attn_mask` broadcasts to `[N, H, L, S]`: floats are the bias, and bools say which keys a query
/// sees. A query that sees none gives zeros. Forward mode and higher orders do hold all the scores.
#[primitive(
    inputs(query, key, value, attn_mask?),
    batch(with = attention_of_each),
    methods(flash_attention(), causal_attention(causal = true))
)]
pub struct FlashAttentionScore {
    /// The factor of the products, if it is not `1 / sqrt(D)`.
    #[default(None)]
    pub scale_value: Option<f64>,
    /// Whether query `i` sees no key after key `i`.
    #[default(false)]
    pub causal: bool,
}

fn padded(shape: &[usize]) -> Shape {
    [&[1; 4][shape.len()..], shape].concat().into()
}

impl FlashAttentionScore {
    fn scale(&self, width: usize) -> f64 {
        self.scale_value.unwrap_or((width.max(1) as f64).sqrt().recip())
    }

    /// The call, unless it has no query or no value.
    fn operands<'a, T: Real>(
        &self,
        [query, key, value]: [&'a In<T>; 3],
        mask: &'a Option<Tensor>,
    ) -> Result<Option<Attention<'a, T>>> {
        let ([_, heads, queries, width], [_, groups, keys, value_width]) =
            (extents("query", query.shape())?, extents("value", value.shape())?);
        if heads * queries == 0 || value.is_empty() {
            return Ok(None);
        }
        let shape = padded(&mask.as_ref().map(Tensor::shape).unwrap_or_default());
        let steps = strides(&shape);
        let mask = match mask {
            None => Mask::None,
            Some(mask) if mask.dtype() == DType::Bool => Mask::Sees(elements(mask)?),
            Some(mask) => Mask::Bias(elements(mask)?),
        };
        let (mask_steps, group) =
            ([0, 1, 2, 3].map(|axis| if shape[axis] == 1 { 0 } else { steps[axis] }), heads / groups);
        let (scale, causal) = (T::of(self.scale(width)), self.causal);
        Ok(Some(Attention {
            query,
            key,
            value,
            mask,
            mask_steps,
            heads,
            group,
            queries,
            keys,
            width,
            value_width,
            scale,
            causal,
        }))
    }
}

#[forward]
impl FlashAttentionScore {
    fn infer(query: &Abstract, key: &Abstract, value: &Abstract, attn_mask: Option<&Abstract>) -> Result<Abstract> {
        let ([batch, heads, queries, width], [_, groups, keys, value_width]) =
            (extents("query", query.shape())?, extents("value", value.shape())?);
        require_shape("value", value, &[batch, groups, keys, value_width])?;
        require_shape("key", key, &[batch, groups, keys, width])?;
        ensure!(heads.is_multiple_of(groups), Value, "{heads} heads do not make {groups} groups");
        if let Some(mask) = attn_mask {
            let fits = [DType::Bool, query.dtype()].contains(&mask.dtype());
            ensure!(fits, Type, "`attn_mask` must hold bools or {}, not be {mask}", query.dtype());
            require_broadcasts("attn_mask", mask.shape(), &[batch, heads, queries, keys])?;
        }
        Ok(query.with_shape([batch, heads, queries, value_width]))
    }

    fn kernel<T: Real>(
        &self,
        query: In<T>,
        key: In<T>,
        value: In<T>,
        attn_mask: Option<Tensor>,
        mut y: Unfilled<T>,
    ) -> Result<()> {
        match self.operands([&query, &key, &value], &attn_mask)? {
            Some(attention) => attention.forward(&mut y),
            None => y.fill(T::ZERO),
        }
        Ok(())
    }

    fn compose(&self, query: Node, key: Node, value: Node, attn_mask: Option<Node>) -> Result<Node> {
        let ([batch, heads, queries, width], [_, groups, keys, value_width]) =
            (extents("query", &query.shape())?, extents("value", &value.shape())?);
        let grouped = |x: Node, last: usize| x.reshape([batch, groups, heads / groups.max(1) * queries, last]);
        let mut scores =
            grouped(query, width).batch_matmul(key.t()).reshape([batch, heads, queries, keys]) * self.scale(width);
        let reach =
            if self.causal { counting(queries).expand_dims(1) } else { Node::constant(&Tensor::scalar(i64::MAX)) };
        let mut sees = counting(keys).less_equal(reach);
        match attn_mask {
            Some(mask) if mask.dtype() == DType::Bool => sees = sees.logical_and(mask),
            Some(bias) => (sees, scores) = (sees.logical_and(bias.not_equal(f64::NEG_INFINITY)), scores + bias),
            None => {}
        }
        let sees_any = sees.any_over(-1).expand_dims(-1);
        let weights = sees
            .select(sees.select(scores, sees_any.select(query.scalar_like(f64::NEG_INFINITY), 0.0)).softmax(-1), 0.0);
        Ok(grouped(weights, keys).batch_matmul(value).reshape([batch, heads, queries, value_width]))
    }

    fn samples() -> Vec<Sample> {
        let [query, key, value, bias] = [[1, 1, 2, 2]; 4].map(Sample::floats);
        let blind = Tensor::from([[true, false, true], [false; 3]]);
        let grouped = (Sample::floats([1, 2, 2, 2]), Sample::floats([1, 1, 3, 2]), Sample::floats([1, 1, 3, 1]), blind);
        vec![
            Sample::new(Self::default(), (query, key, value, bias)),
            Sample::new(Self { scale_value: Some(0.6), causal: true }, grouped),
        ]
    }
}

#[bprop("FlashAttentionScore")]
fn flash_attention_score(ib: &Builder, primitive: FlashAttentionScore, attn_mask: Option<Node>, dout: Node) -> Grads {
    let (FlashAttentionScore { scale_value, causal }, inputs) = (primitive, ib.inputs());
    let backward =
        FlashAttentionScoreGrad { scale_value, causal, of_mask: attn_mask.is_some_and(|mask| ib.needs_grad(mask)) };
    let (query, key, value, dmask) = backward.call((dout, inputs[0], inputs[1], inputs[2], attn_mask));
    Grads {
        query,
        key,
        value,
        attn_mask: attn_mask.map(|mask| if backward.of_mask { dmask } else { mask.out_zeros() }),
    }
}

/// The gradients that `FlashAttentionScore` sends to its inputs when `dy` is that of its result.
#[primitive(
    inputs(dy, query, key, value, attn_mask?),
    outputs(dquery, dkey, dvalue, dmask),
    linear(dy),
    batch(with = gradients_of_each),
    methods()
)]
struct FlashAttentionScoreGrad {
    /// As in `FlashAttentionScore`.
    scale_value: Option<f64>,
    /// As in `FlashAttentionScore`.
    causal: bool,
    /// Whether the gradient of a mask is computed. If not, `dmask` is empty.
    of_mask: bool,
}

impl FlashAttentionScoreGrad {
    fn attention(&self) -> FlashAttentionScore {
        FlashAttentionScore { scale_value: self.scale_value, causal: self.causal }
    }
}

#[forward]
impl FlashAttentionScoreGrad {
    fn infer(
        &self,
        dy: &Abstract,
        query: &Abstract,
        key: &Abstract,
        value: &Abstract,
        attn_mask: Option<&Abstract>,
    ) -> Result<Vec<Abstract>> {
        require_shape("dy", dy, FlashAttentionScore::infer(query, key, value, attn_mask)?.shape())?;
        let is_bias = attn_mask.is_some_and(|mask| mask.dtype().is_float());
        ensure!(is_bias || !self.of_mask, Type, "only a mask of floats has a gradient");
        let dmask = attn_mask.filter(|_| self.of_mask).map_or([0].into(), |mask| mask.shape().clone());
        Ok(vec![query.clone(), key.clone(), value.clone(), query.with_shape(dmask)])
    }

    fn kernel<T: Real>(
        &self,
        dy: In<T>,
        query: In<T>,
        key: In<T>,
        value: In<T>,
        attn_mask: Option<Tensor>,
        mut dquery: Unfilled<T>,
        mut dkey: Out<T>,
        mut dvalue: Out<T>,
        mut dmask: Out<T>,
    ) -> Result<()> {
        match self.attention().operands([&query, &key, &value], &attn_mask)? {
            Some(attention) => attention.backward(&dy, [&mut dquery, &mut dkey, &mut dvalue, &mut dmask]),
            None => dquery.fill(T::ZERO),
        }
        Ok(())
    }

    fn compose(&self, dy: Node, query: Node, key: Node, value: Node, attn_mask: Option<Node>) -> Result<Vec<Node>> {
        let inputs = [query, key, value].into_iter().chain(attn_mask.filter(|_| self.of_mask)).collect();
        let attend = |x: &[Node]| self.attention().compose(x[0], x[1], x[2], x.get(3).copied().or(attn_mask));
        let mut gradients = pulled_back(inputs, dy, &attend)?;
        gradients.resize(4, dy.scalar_like(0.0).broadcast_to([0]));
        Ok(gradients)
    }

    fn samples() -> Vec<Sample> {
        let inputs = <(_, _, _, _, _)>::from([[1, 1, 2, 2]; 5].map(Sample::floats));
        vec![Sample::new(Self { scale_value: None, causal: false, of_mask: true }, inputs)]
    }
}

#[bprop("FlashAttentionScoreGrad")]
fn flash_attention_score_grad(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

/// The masks of all the examples, each with a batch of `batch`. One that serves all stays, if it `may_be_shared`.
fn folded_mask(mask: &Batched, batch: usize, may_be_shared: bool) -> Tensor {
    let shape = padded(&mask.shape());
    mask.shared().filter(|_| may_be_shared && shape[0] == 1).cloned().unwrap_or_else(|| {
        let each = mask.stacked().reshape(shape.inserting(0, mask.count()));
        each.broadcast_to(shape.with(0, batch).inserting(0, mask.count())).reshape(shape.with(0, mask.count() * batch))
    })
}

fn attention_of_each(primitive: &FlashAttentionScore, inputs: &[Batched]) -> Larger {
    let mask = inputs.get(3).map(|mask| folded_mask(mask, inputs[0].shape()[0], true));
    Some(vec![primitive.call((inputs[0].folded(), inputs[1].folded(), inputs[2].folded(), mask))])
}

fn gradients_of_each(primitive: &FlashAttentionScoreGrad, inputs: &[Batched]) -> Larger {
    let ([dy, query, key, value], count) =
        (inputs.first_chunk::<4>()?.each_ref().map(Batched::folded), inputs[0].count());
    let (batch, mask) = (inputs[0].shape()[0], inputs.get(4));
    let (dquery, dkey, dvalue, dmask): (_, _, _, Tensor) =
        primitive.call((dy, query, key, value, mask.map(|mask| folded_mask(mask, batch, !primitive.of_mask))));
    let dmask = match mask.filter(|_| primitive.of_mask).map(|mask| padded(&mask.shape())) {
        Some(own) => dmask.reshape(own.with(0, batch).inserting(0, count)).sum_to(own.inserting(0, count)),
        None => dmask.broadcast_to([count, 0]),
    };
    Some(vec![dquery, dkey, dvalue, dmask])
}
