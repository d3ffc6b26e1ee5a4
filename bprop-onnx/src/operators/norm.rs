//! Normalisations.

use super::prelude::*;
use super::reduce::norm;

operators! {
    "BatchNormalization" [any_dtype, constants(3, 4)] => batch_norm,
    "InstanceNormalization" => |op| group_norm(op, images(&op.input(0)?)?.1),
    "GroupNormalization" => |op| group_norm(op, op.attribute("num_groups")?),
    "LayerNormalization" [any_dtype] => layer_norm,
    "RMSNormalization" => rms_norm,
    "LpNormalization" => |op| {
        let (x, p, axis) = (op.input(0)?, op.attribute_or("p", 2)?, op.attribute_or("axis", -1)?);
        Ok(x.div_no_nan(norm(&x, p, (&[axis], true))))
    },
    "MeanVarianceNormalization" => |op| {
        let (x, axes) = (op.input(0)?, op.attribute_or("axes", vec![0i64, 2, 3])?);
        let centred = &x - x.mean_keeping(&axes);
        Ok(&centred / (centred.square().mean_keeping(&axes).sqrt() + op.attribute_or("epsilon", 1e-9)?))
    },
    "LRN" => local_response_norm,
}

fn epsilon(op: &Call) -> Result<f64> {
    op.attribute_or("epsilon", 1e-5)
}

/// The statistics may have a dtype of their own.
fn batch_norm(op: &Call) -> Result<Vec<Tensor>> {
    let (stored, is_training) = (op.first::<5>()?, op.flag("training_mode", op.opset() < 14 && op.wants(1))?);
    let (x, (n, c, space)) = (wide(&stored[0]), images(&stored[0])?);
    let [_, scale, bias, mean, variance] = stored.each_ref().map(|input| input.cast(x.dtype()));
    let planes = if space.len() == 2 { x.clone() } else { x.reshape([n, c, space.size(), 1]) };
    let (y, batch_mean, batch_variance): (Tensor, Tensor, Tensor) =
        BatchNorm { is_training, epsilon: epsilon(op)? }.call((planes, scale, bias, &mean, &variance));
    let momentum = op.attribute_or("momentum", 0.9)?;
    let moved = |old: Tensor, new: Tensor| (momentum * old + (1.0 - momentum) * new).cast(stored[3].dtype());
    let statistics = is_training.then(|| [moved(mean, batch_mean), moved(variance, batch_variance)]);
    Ok([y.reshape(x.shape()).cast(stored[0].dtype())].into_iter().chain(statistics.into_iter().flatten()).collect())
}

fn group_norm(op: &Call, num_groups: usize) -> Result<Tensor> {
    let [x, scale, bias] = op.first()?;
    let group = share(images(&x)?.1, num_groups, "groups")?;
    // Opset 18 has a scale for each group.
    let [scale, bias] = [scale, bias].map(|one| match one.size() {
        size if size == num_groups && group > 1 => one.expand_dims(1).broadcast_to([size, group]).flatten_all(),
        _ => one,
    });
    Ok(GroupNorm { num_groups, eps: epsilon(op)? }.call::<Tensor>((x, Some(scale), Some(bias))).0)
}

/// The first of the axes that are normalised, and their shape.
fn last_axes(op: &Call, x: &Tensor) -> Result<(i64, Shape)> {
    let shape = shape_of(x)?;
    let first = shape.axis(op.attribute_or("axis", -1)?)?;
    Ok((first as i64, shape[first..].into()))
}

/// The statistics are `f32`, whatever the input is.
fn layer_norm(op: &Call) -> Result<Vec<Tensor>> {
    let ([x, scale], epsilon) = (op.first()?.map(|input| wide(&input)), epsilon(op)?);
    let (axis, shape) = last_axes(op, &x)?;
    let bias = op.optional(2).map_or(Tensor::zeros(x.dtype(), &shape), |bias| wide(&bias));
    let layer = LayerNorm { begin_norm_axis: axis, begin_params_axis: axis, epsilon };
    let (y, mean, variance): (Tensor, Tensor, Tensor) = if scale.shape() == shape && bias.shape() == shape {
        layer.call((&x, scale, bias))
    } else {
        let (y, mean, variance) = layer.call((&x, Tensor::ones(x.dtype(), &shape), Tensor::zeros(x.dtype(), &shape)));
        (scale * &y + bias, mean, variance)
    };
    let statistics = (op.wants(1) || op.wants(2)).then(|| [mean, (variance + epsilon).rsqrt()]);
    let statistics = statistics.into_iter().flatten().map(|one| one.cast(DType::F32));
    Ok([y.cast(op.input(0)?.dtype())].into_iter().chain(statistics).collect())
}

fn rms_norm(op: &Call) -> Result<Tensor> {
    let [x, scale] = op.first()?;
    let axes = Vec::from_iter(last_axes(op, &x)?.0..x.rank() as i64);
    Ok(&x * (x.square().mean_keeping(axes) + epsilon(op)?).rsqrt() * scale.cast(x.dtype()))
}

fn local_response_norm(op: &Call) -> Result<Tensor> {
    let (x, size) = (op.input(0)?, op.attribute::<usize>("size")?);
    let (n, c, space) = images(&x)?;
    let padding = PerAxis::Each(vec![size.saturating_sub(1) / 2, size / 2, 0, 0]);
    let (squares, window) = (x.square().reshape([n, 1, c, space.size()]), Tensor::ones(x.dtype(), [1, 1, size, 1]));
    let sums: Tensor = Convolution { padding, ..Convolution::default() }.call((squares, window, None::<Tensor>));
    let base = op.attribute_or("bias", 1.0)? + op.attribute_or("alpha", 1e-4)? / size as f64 * sums.reshape(x.shape());
    Ok(x * base.pow(-op.attribute_or("beta", 0.75)?))
}
