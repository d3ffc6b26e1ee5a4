//! Attention, and the rotation of its queries and keys.

use super::activation::{softmax, softmax_axis};
use super::linear::matmul;
use super::prelude::*;
use crate::registry::{Operator, returned};

operators! {
    "Attention" => attention,
    "RotaryEmbedding" => rotary_embedding,
    "LinearAttention" [any_dtype] => linear_attention,
}

/// The attention that `fusion` finds, with the attributes of its softmax.
pub const ATTEND: Operator = Operator::new(|call| returned(call, attend));

fn attend(op: &Call) -> Result<Tensor> {
    let ([q, k, v], [mask, filler, a, b, c, d]) = (op.first()?, [3, 4, 5, 6, 7, 8].map(|input| op.optional(input)));
    let flash = || {
        let ([n, heads, queries, width], [.., keys, _]) = (extents(&q).ok()?, extents::<4>(&v).ok()?);
        let scalar =
            |x: &Option<Tensor>, default| x.as_ref().map_or(Some(default), |x| number(x).filter(|_| x.rank() <= 4));
        let scale = scalar(&a, 1.0)? * scalar(&b, 1.0)? * scalar(&c, 1.0)? / scalar(&d, 1.0)?;
        let scores = Shape::from([n, heads, queries, keys]);
        let fits = extents(&k).ok()? == [n, heads, width, keys]
            && v.shape()[..2] == [n, heads]
            && mask
                .iter()
                .all(|mask| shape_of(mask).and_then(|own| own.broadcast(&scores)).is_ok_and(|all| all == scores))
            && matches!(softmax_axis(op), Ok(-1 | 3))
            && scalar(&filler, 0.0)? == 0.0;
        fits.then(|| FlashAttentionScore { scale_value: Some(scale), causal: false }.call((&q, k.t(), &v, &mask)))
    };
    if let Some(y) = flash() {
        return Ok(y);
    }
    let times = |x: Tensor, factor: Option<Tensor>| factor.into_iter().fold(x, |x, factor| x * factor);
    let scores = d.into_iter().fold(times(matmul(&times(q, a), &times(k, b)), c), |x, divisor| x / divisor);
    let weights = softmax(op, &mask.into_iter().fold(scores, |scores, mask| scores + mask))?;
    Ok(matmul(&filler.into_iter().fold(weights, |weights, filler| weights.is_nan().select(filler, weights)), &v))
}

/// `[N, L, heads · D]` as `[N, L, heads, D]`.
fn by_head(x: &Tensor, heads: usize) -> Result<Tensor> {
    let [n, length, width] = extents(x)?;
    Ok(x.reshape([n, length, heads, share(width, heads, "heads")?]))
}

/// `[N, heads, L, D]` from that, or from rank 3 and the attribute that counts its heads.
fn heads_first(op: &Call, x: Tensor, count: &str) -> Result<Tensor> {
    if x.rank() == 3 { Ok(by_head(&x, op.attribute(count)?)?.swap_axes(1, 2)) } else { Ok(x) }
}

/// Undoes `heads_first` if the first input has rank 3.
fn like_first(op: &Call, y: Tensor) -> Result<Tensor> {
    let [n, heads, length, width] = extents(&y)?;
    Ok(if op.input(0)?.rank() == 3 { y.swap_axes(1, 2).reshape([n, length, heads * width]) } else { y })
}

/// Each entry of an axis as many times in a row as makes `count`.
fn repeated(x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
    let shape = shape_of(x)?;
    let times = share(count, shape[shape.axis(axis as i64)?], "groups of heads")?;
    Ok(x.expand_dims(axis + 1).broadcast_to(shape.inserting(axis + 1, times)).reshape(shape.with(axis, count)))
}

fn attention(op: &Call) -> Result<Vec<Tensor>> {
    let [q, k, v] = op.first()?;
    let with_past = |x, past| {
        let x = heads_first(op, x, "kv_num_heads")?;
        Ok::<_, bprop::Error>(op.optional(past).into_iter().fold(x, |x, past| Tensor::concat([past, x], 2)))
    };
    let (q, k, v) = (heads_first(op, q, "q_num_heads")?, with_past(k, 4)?, with_past(v, 5)?);
    let ([_, heads, queries, width], [_, _, keys, _]) = (extents(&q)?, extents(&k)?);
    let (scale, cap) = (op.attribute_or("scale", (width as f64).sqrt().recip())?, op.attribute_or("softcap", 0.0)?);
    // The primitive skips what a causal mask hides, if that starts at the first key.
    let is_causal = op.flag("is_causal", false)?;
    let is_fused = cap == 0.0 && !op.wants(3);
    let causal = is_causal && is_fused && op.optional(4).or(op.optional(6)).is_none();
    let bias = attention_bias(op, [queries, keys], is_causal && !causal, q.dtype())?;
    if is_fused {
        let y = FlashAttentionScore { scale_value: Some(scale), causal }.call((&q, &k, v.cast(q.dtype()), bias));
        return Ok(vec![like_first(op, y)?, k, v]);
    }
    let products = q.matmul(repeated(&k, 1, heads)?.t()) * scale;
    let capped = if cap == 0.0 { products.clone() } else { cap * (&products / cap).tanh() };
    let scores = bias.into_iter().fold(capped.clone(), |scores, bias| scores + bias);
    let sees_any = scores.not_equal(f64::NEG_INFINITY).any_over(-1).expand_dims(-1);
    let weights = sees_any.select(sees_any.select(&scores, 0.0).softmax(-1), 0.0);
    let y = like_first(op, weights.matmul(repeated(&v, 1, heads)?.cast(q.dtype())))?;
    let stage = [products, capped, scores, weights].into_iter().nth(op.attribute_or("qk_matmul_output_mode", 0)?);
    Ok(vec![y, k, v, stage.ok_or_else(|| error!(Value, "`qk_matmul_output_mode` must be from 0 to 3"))?])
}

/// What is added to the scores: the mask, and -inf for each key that a query's place or the padding hides.
fn attention_bias(op: &Call, [queries, keys]: [usize; 2], is_causal: bool, dtype: DType) -> Result<Option<Tensor>> {
    let [zero, hidden] = [0.0, f64::NEG_INFINITY].map(|value| Tensor::full(dtype, [], value));
    let mut bias = None;
    if let Some(mask) = op.optional(3) {
        let mask = if mask.dtype() == DType::Bool { mask.select(&zero, &hidden) } else { mask.cast(dtype) };
        let (shape, mut sides) = (shape_of(&mask)?, vec![[0; 2]; mask.rank()]);
        // A last extent of 1 is padded too, unless the opset is too old to know of that.
        if let Some((&own, last)) = shape.last().zip(sides.last_mut()).filter(|(own, _)| **own > 1 || op.opset() > 23) {
            last[1] = keys.saturating_sub(own) as i64;
        }
        bias = Some(padded(&mask, &sides, Some(&hidden))?);
    }
    let lengths = op.optional(6).map(|lengths| along(&lengths, 0, 4));
    let earlier = match (op.optional(4), &lengths) {
        (Some(past), _) => Tensor::scalar(extents::<4>(&past)?[2] as i64),
        (_, Some(lengths)) => lengths - queries as i64,
        _ => Tensor::scalar(0i64),
    };
    let ahead = || counting(keys) - (counting(queries).expand_dims(1) + &earlier);
    let [left, right] = [op.attribute_or("left_window_size", -1i64)?, op.attribute_or("right_window_size", -1i64)?];
    let limits = [
        is_causal.then(|| ahead().less_equal(0.0)),
        (left >= 0).then(|| ahead().greater_equal(-left)),
        (right >= 0).then(|| ahead().less_equal(right)),
        lengths.map(|lengths| counting(keys).less(lengths)),
    ];
    Ok(limits.into_iter().flatten().fold(bias, |bias, sees| Some(sees.select(bias.unwrap_or(zero.clone()), &hidden))))
}

fn rotary_embedding(op: &Call) -> Result<Tensor> {
    let ([x, cos, sin], interleaved) = (op.first()?, op.flag("interleaved", false)?);
    let x = heads_first(op, x, "num_heads")?;
    let [.., width] = extents::<4>(&x)?;
    let turned = Some(op.attribute_or("rotary_embedding_dim", 0)?).filter(|&turned| turned > 0).unwrap_or(width);
    let [cos, sin] = [cos, sin].map(|table| {
        let half = op.optional(3).into_iter().fold(table, |table, places| table.gather(places, 0));
        let half = half.narrow(-1, 0, turned / 2).expand_dims(1);
        if interleaved { half.repeat_interleave(2, Some(-1)) } else { Tensor::concat([&half, &half], -1) }
    });
    let y = RotaryPositionEmbedding { mode: interleaved.into() }.call((x.narrow(-1, 0, turned), cos, sin));
    like_first(op, if turned < width { Tensor::concat([y, x.narrow(-1, turned, width - turned)], -1) } else { y })
}

/// The state `[N, heads, D, E]` keeps its own dtype.
fn linear_attention(op: &Call) -> Result<Vec<Tensor>> {
    let (stored, key_heads) = (op.first::<3>()?, op.attribute::<usize>("kv_num_heads")?);
    let heads = Some(op.attribute_or("v_num_heads", 0)?).filter(|&heads| heads > 0).unwrap_or(key_heads);
    let in_time = |x: &Tensor, heads| by_head(&wide(x), heads).map(|x| x.swap_axes(0, 1));
    let (q, v) = (in_time(&stored[0], op.attribute("q_num_heads")?)?, in_time(&stored[2], heads)?);
    let ([steps, n, query_heads, width], [.., value_width]) = (extents(&q)?, extents::<4>(&v)?);
    let outputs = query_heads.max(heads);
    let q = repeated(&q, 2, outputs)?.reshape([steps, n, heads, share(outputs, heads, "groups of heads")?, width]);
    let k = repeated(&in_time(&stored[1], key_heads)?, 2, heads)?;
    let rule = op.choice("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
    let decay = rule.contains("gated").then(|| in_time(&op.input(4)?, heads)).transpose()?;
    let rate = rule.contains("delta").then(|| op.input(5).map(|rate| wide(&rate).swap_axes(0, 1))).transpose()?;
    let scale =
        Some(op.attribute_or("scale", 0.0)?).filter(|&scale| scale != 0.0).unwrap_or((width as f64).sqrt().recip());
    let past = op.optional(3).unwrap_or(Tensor::zeros(stored[0].dtype(), [n, heads, width, value_width]));
    let inputs = (q, k.expand_dims(-1), v.expand_dims(-2), decay, rate);
    let (last, (y, states)) = scan(&past.cast(inputs.0.dtype()), &inputs, |state, (q, k, v, decay, rate)| {
        let kept = decay.iter().fold(state.clone(), |state, decay| state * decay.exp().expand_dims(-1));
        let update =
            rate.iter().fold(v.clone(), |v, rate| rate.expand_dims(-1).expand_dims(-1) * (v - k.t().matmul(&kept)));
        let state = kept + k * update;
        (state.clone(), (scale * q.matmul(&state), op.wants(2).then_some(state)))
    })?;
    let y = y.swap_axes(0, 1).reshape([n, steps, outputs.saturating_mul(value_width)]).cast(stored[0].dtype());
    let states = [last].into_iter().chain(states.map(|states| states.swap_axes(0, 1)));
    Ok([y].into_iter().chain(states.map(|state| state.cast(past.dtype()))).collect())
}
