//! Losses over classes.

use super::prelude::*;

operators! {
    "NegativeLogLikelihoodLoss" => negative_log_likelihood,
    "SoftmaxCrossEntropyLoss" => |op| {
        let ([scores, labels], (reduction, ignore_index)) = (op.first()?, settings(op)?);
        let loss = CrossEntropyLoss { reduction, ignore_index, label_smoothing: 0.0 };
        let loss = loss.call((&scores, labels, op.optional(2)));
        Ok(Vec::from_iter([loss].into_iter().chain(op.wants(1).then(|| scores.log_softmax(1)))))
    },
}

fn settings(op: &Call) -> Result<(LossReduction, i64)> {
    Ok((op.attribute_or("reduction", LossReduction::Mean)?, op.attribute_or("ignore_index", i64::MIN)?))
}

fn negative_log_likelihood(op: &Call) -> Result<Tensor> {
    let ([logs, labels], (reduction, ignore_index)) = (op.first()?, settings(op)?);
    let (_, classes, _) = images(&logs)?;
    let weight = op.optional(2).unwrap_or(Tensor::ones(logs.dtype(), [classes]));
    let rows = logs.move_axis(1, -1).reshape([labels.size(), classes]);
    let (loss, _): (Tensor, Tensor) = NLLLoss { reduction, ignore_index }.call((rows, labels.flatten_all(), weight));
    Ok(if reduction == LossReduction::None { loss.reshape(labels.shape()) } else { loss })
}
