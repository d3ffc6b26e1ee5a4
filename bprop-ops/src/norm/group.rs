//! Group normalisation.

use std::borrow::Cow;

use super::channels::Channels;
use super::groups::Groups;
use super::standardized::{Standardized, require_shape};
use crate::batching::{Larger, joined_along, parted_along};
use crate::compute::scratch::{OrFail, filled};
use crate::prelude::*;

/// Standardises each group of neighbouring channels in each image of `x [N, C, ...]`, then multiplies by `weight [C]`
/// and adds `bias [C]`, where those are given.
///
/// `mean` and `rstd = 1 / sqrt(variance + eps)`, with the biased variance, are `[N, num_groups]` and differentiable.
#[primitive(inputs(x, weight?, bias?), outputs(y, mean, rstd), batch(fold(x), with = with_many_weights))]
pub struct GroupNorm {
    /// The number of groups, which divides `C`.
    pub num_groups: usize,
    /// What is added to the variance under the square root.
    #[default(1e-5)]
    pub eps: f64,
}

/// Refuses operands that do not fit, and gives the abstract of a parameter.
fn require_groups(x: &Abstract, num_groups: usize, weight: Option<&Abstract>) -> Result<Abstract> {
    ensure!(x.rank() >= 2, Value, "`x` must have rank 2 or more, not shape {:?}", x.shape());
    let channels = x.shape()[1];
    ensure!(
        num_groups > 0 && channels.is_multiple_of(num_groups),
        Value,
        "{channels} channels do not make {num_groups} groups"
    );
    weight.map_or(Ok(()), |weight| require_shape("weight", weight, &[channels]))?;
    Ok(x.with_shape([channels]))
}

/// The channels of all the images, as those of one.
fn groups(shape: &Shape, num_groups: usize, epsilon: f64) -> Groups {
    let Channels { batch, count, inner } = Channels::of(shape);
    Groups { channels: Channels { batch: 1, count: batch * count, inner }, size: count / num_groups, epsilon }
}

fn or_filled<T: Real>(parameter: &Option<In<T>>, channels: usize, value: T) -> Cow<'_, [T]> {
    parameter.as_deref().map_or_else(|| filled(value, channels).or_fail().into(), Cow::from)
}

/// `x` as `[N, groups, channels of a group, rest]`.
fn grouped(x: Node, num_groups: usize) -> Node {
    let (batch, channels, inner) = x.shape().around(1);
    x.reshape([batch, num_groups, channels / num_groups, inner])
}

#[forward]
impl GroupNorm {
    fn infer(
        &self,
        x: &Abstract,
        weight: Option<&Abstract>,
        bias: Option<&Abstract>,
    ) -> Result<(Abstract, Abstract, Abstract)> {
        let parameter = require_groups(x, self.num_groups, weight)?;
        bias.map_or(Ok(()), |bias| require_shape("bias", bias, parameter.shape()))?;
        let moment = x.with_shape([x.shape()[0], self.num_groups]);
        Ok((x.clone(), moment.clone(), moment))
    }

    fn kernel<T: Real>(
        &self,
        x: In<T>,
        weight: Option<In<T>>,
        bias: Option<In<T>>,
        mut y: Unfilled<T>,
        mut mean: Unfilled<T>,
        mut rstd: Unfilled<T>,
    ) {
        if x.is_empty() {
            return mean.iter_mut().chain(rstd.iter_mut()).for_each(|moment| *moment = T::NAN);
        }
        let (weight, bias) = (or_filled(&weight, x.shape()[1], T::ONE), or_filled(&bias, x.shape()[1], T::ZERO));
        let found = groups(x.shape(), self.num_groups, self.eps).forward(&x, [&weight, &bias], &mut y);
        for (group, [own_mean, _, own_rstd]) in found.into_iter().enumerate() {
            (mean[group], rstd[group]) = (T::of(own_mean), T::of(own_rstd));
        }
    }

    fn samples() -> Vec<Sample> {
        let (primitive, absent) = (Self { num_groups: 2, eps: 0.1 }, None::<Tensor>);
        vec![
            Sample::new(primitive.clone(), (Sample::floats([1, 4, 2]), Sample::floats([4]), Sample::floats([4]))),
            Sample::new(primitive, (Sample::floats([2, 4]), &absent, &absent)),
        ]
    }
}

/// Which of the two optional inputs a lone one is cannot be told here, so that is left to the loop.
fn with_many_weights(primitive: &GroupNorm, inputs: &[Batched]) -> Larger {
    let ([x, weight, bias], count) = (<&[_; 3]>::try_from(inputs).ok()?, inputs[0].count());
    if weight.shared().and(bias.shared()).is_some() {
        return None;
    }
    let grouped = GroupNorm { num_groups: count * primitive.num_groups, ..*primitive };
    let outputs = <[Tensor; 3]>::from(grouped.call((joined_along(x, 1), weight.folded(), bias.folded())));
    Some(outputs.map(|output| parted_along(&output, 1, count)).into())
}

#[bprop("GroupNorm")]
fn group_norm(
    primitive: GroupNorm,
    x: Node,
    weight: Option<Node>,
    bias: Option<Node>,
    dout: (Node, Node, Node),
) -> Grads {
    let GroupNorm { num_groups, eps } = primitive;
    let (dx, dweight, dbias) = GroupNormGrad { num_groups, eps }.call((dout.0, x, weight));
    let [dmean, drstd] = [dout.1, dout.2].map(|moment| moment.reshape([x.shape()[0], num_groups, 1, 1]));
    let of_moments = Standardized::new(grouped(x, num_groups), 2..4, true, eps).through_rstd(dmean, drstd);
    Grads { x: dx + of_moments.reshape(x.shape()), weight: weight.and(Some(dweight)), bias: bias.and(Some(dbias)) }
}

/// The gradients that [`GroupNorm`] sends to its inputs when `dy` is that of `y`. It works out the moments of `x` anew.
#[primitive(
    inputs(dy, x, weight?),
    outputs(dx, dweight, dbias),
    linear(dy),
    batch(with = gradients_of_each),
    methods()
)]
pub struct GroupNormGrad {
    /// The number of groups.
    pub num_groups: usize,
    /// What is added to the variance under the square root.
    #[default(1e-5)]
    pub eps: f64,
}

#[forward]
impl GroupNormGrad {
    fn infer(&self, dy: &Abstract, x: &Abstract, weight: Option<&Abstract>) -> Result<(Abstract, Abstract, Abstract)> {
        require_shape("dy", dy, x.shape())?;
        require_groups(x, self.num_groups, weight).map(|parameter| (x.clone(), parameter.clone(), parameter))
    }

    fn kernel<T: Real>(
        &self,
        dy: In<T>,
        x: In<T>,
        weight: Option<In<T>>,
        mut dx: Unfilled<T>,
        mut dweight: Out<T>,
        mut dbias: Out<T>,
    ) {
        if !x.is_empty() {
            let (groups, weight) =
                (groups(x.shape(), self.num_groups, self.eps), or_filled(&weight, dbias.len(), T::ONE));
            groups.backward(&x, &dy, &weight, &mut dx, [&mut dweight, &mut dbias]);
        }
    }

    fn samples() -> Vec<Sample> {
        let inputs = (Sample::floats([2, 2, 2]), Sample::floats([2, 2, 2]), Sample::floats([2]));
        vec![Sample::new(Self::new(1usize), inputs)]
    }
}

fn gradients_of_each(primitive: &GroupNormGrad, inputs: &[Batched]) -> Larger {
    let (count, [dy, x]) = (inputs[0].count(), [0, 1].map(|input| joined_along(&inputs[input], 1)));
    let grouped = GroupNormGrad { num_groups: count * primitive.num_groups, ..*primitive };
    let (dx, dweight, dbias) = grouped.call((dy, x, inputs.get(2).map(Batched::folded)));
    Some(vec![parted_along(&dx, 1, count), dweight, dbias])
}

#[bprop("GroupNormGrad")]
fn group_norm_grad(
    dy: Node,
    x: Node,
    weight: Option<Node>,
    num_groups: usize,
    eps: f64,
    dout: (Node, Node, Node),
) -> Grads {
    let in_groups = |parameter: Node| parameter.reshape([num_groups, parameter.size() / num_groups, 1]);
    let scale = weight.map_or_else(|| x.scalar_like(1.0), in_groups);
    let douts = [grouped(dout.0, num_groups), in_groups(dout.1), in_groups(dout.2)];
    let standardized = Standardized::new(grouped(x, num_groups), 2..4, true, eps);
    let second = standardized.second_order(grouped(dy, num_groups), scale, douts);
    let weight = weight.map(|weight| second.scale.sum_over([0, 3]).reshape(weight.shape()));
    Grads { dy: second.dy.reshape(x.shape()), x: second.x.reshape(x.shape()), weight }
}
