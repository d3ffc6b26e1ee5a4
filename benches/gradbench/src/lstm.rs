//! The loss of a stack of LSTM layers with diagonal weights, which predict the next character of a text.

use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{floats, nested};

/// The hidden values and the cells of a layer.
type Memory = [Tensor; 2];

fn layer(parameters: &Tensor, [hidden, cell]: &Memory, input: &Tensor) -> Memory {
    let rows = parameters.unstack(0);
    let gate = |index: usize, x: &Tensor| x * &rows[index] + &rows[4 + index];
    let cell = cell * gate(0, input).sigmoid() + gate(1, hidden).sigmoid() * gate(3, hidden).tanh();
    [gate(2, input).sigmoid() * cell.tanh(), cell]
}

fn loss([main, extra]: &[Tensor; 2], state: &Tensor, text: &Tensor) -> Result<Tensor> {
    let (steps, width) = (text.shape()[0] - 1, text.shape()[1]);
    let layers = main.reshape([main.shape()[0] / 2, 8, width]).unstack(0);
    let [in_weight, out_weight, out_bias] = extra.unstack(0).array();
    let initial: Vec<Memory> = state.unstack(0).chunks(2).map(|pair| [pair[0].clone(), pair[1].clone()]).collect();
    let step = |memories: &Vec<Memory>, character: &Tensor| {
        let (mut x, mut next) = (character * &in_weight, Vec::new());
        for (parameters, memory) in layers.iter().zip(memories) {
            x = next.push_mut(layer(parameters, memory, &x))[0].clone();
        }
        (next, x)
    };
    let [characters, targets] = [0, 1].map(|first| text.slice([first, 0], [steps as i64, -1]));
    let scores = scan(&initial, &characters, step)?.1 * out_weight + out_bias;
    Ok(-(targets * (&scores - (scores.exp().sum_keeping(1) + 2.0).log())).mean())
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let field = |name: &str| floats(&request.input[name]);
    let at = ([field("main_params")?, field("extra_params")?], field("state")?, field("sequence")?);
    match request.function {
        "objective" => nested(&request.time(|(parameters, state, text)| loss(parameters, state, text), &at)?),
        "jacobian" => {
            let slopes =
                request.time(|(parameters, state, text)| grad(|moved| loss(moved, state, text))(parameters), &at)?;
            Ok([slopes[0].to_vec::<f64>()?, slopes[1].to_vec()?].concat().into())
        }
        _ => request.unknown(),
    }
}
