//! Recurrent layers. The usual ones are primitives, and the others a `scan` of their cell.

use super::activation::hard_sigmoid;
use super::prelude::*;
use super::shape::parts;

operators! {
    "RNN" => |op| layer(op, Cell::Plain),
    "GRU" => |op| layer(op, Cell::Gru),
    "LSTM" => |op| layer(op, Cell::Lstm),
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    fn activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }

    /// For each gate of the primitive, its place in the file.
    fn gates(self) -> &'static [usize] {
        match self {
            Self::Plain => &[0],
            Self::Gru => &[1, 0, 2],
            Self::Lstm => &[0, 2, 3, 1],
        }
    }
}

type Activation = Box<dyn Fn(&Tensor) -> Tensor>;

/// The activations of both directions, and whether they are the usual ones.
fn activations(op: &Call, usual: &[&str], directions: usize) -> Result<(Vec<Activation>, bool)> {
    let usual = Vec::from_iter(usual.repeat(directions).into_iter().map(String::from));
    let (names, clip) = (op.attribute_or("activations", usual.clone())?, op.attribute::<Option<f64>>("clip")?);
    ensure!(names.len() >= usual.len(), Value, "it needs {} activations", usual.len());
    let list = |name| op.attribute_or(name, Vec::<f64>::new()).map(Vec::into_iter);
    let (mut alphas, mut betas) = (list("activation_alpha")?, list("activation_beta")?);
    let (mut alpha, mut beta) = (|usual| alphas.next().unwrap_or(usual), |usual| betas.next().unwrap_or(usual));
    let mut all = Vec::new();
    for name in &names {
        let (apply, a, b): (fn(&Tensor, f64, f64) -> Tensor, _, _) = match name.to_lowercase().as_str() {
            "relu" => (|x, _, _| x.relu(), 0.0, 0.0),
            "tanh" => (|x, _, _| x.tanh(), 0.0, 0.0),
            "sigmoid" => (|x, _, _| x.sigmoid(), 0.0, 0.0),
            "softsign" => (|x, _, _| x.softsign(), 0.0, 0.0),
            "softplus" => (|x, _, _| x.softplus(), 0.0, 0.0),
            "elu" => (|x, a, _| x.elu(a), alpha(1.0), 0.0),
            "leakyrelu" => (|x, a, _| x.leaky_relu(a), alpha(0.01), 0.0),
            "thresholdedrelu" => (|x, a, _| x.threshold(a, 0.0), alpha(1.0), 0.0),
            "affine" => (|x, a, b| a * x + b, alpha(1.0), beta(0.0)),
            "scaledtanh" => (|x, a, b| a * (b * x).tanh(), alpha(1.0), beta(1.0)),
            "hardsigmoid" => (hard_sigmoid, alpha(0.2), beta(0.5)),
            _ => return Err(error!(Value, "`{name}` is no activation")),
        };
        all.push(Box::new(move |x: &Tensor| apply(x, a, b)) as Activation);
    }
    Ok((all, names.starts_with(&usual) && clip.is_none()))
}

/// The weights of one direction.
struct Weights {
    input: Tensor,
    hidden: Tensor,
    biases: [Option<Tensor>; 2],
    peepholes: Option<Vec<Tensor>>,
}

fn layer(op: &Call, cell: Cell) -> Result<Vec<Tensor>> {
    let ([x, w, r], is_batch_first) = (op.first()?, op.flag("layout", false)?);
    let turned = |x: Tensor| if is_batch_first { x.swap_axes(0, 1) } else { x };
    let (x, direction) = (turned(x), op.choice("direction", &["forward", "reverse", "bidirectional"])?);
    let ([steps, n, _], [directions, rows, size]) = (extents(&x)?, extents(&r)?);
    ensure!(directions == 1 + usize::from(direction == "bidirectional"), Value, "its weights do not fit `{direction}`");
    let (all, is_usual) = activations(op, cell.activations(), directions)?;
    let is_whole = |lengths: &Tensor| number(&lengths.min()) == Some(steps as f64);
    let lengths = op.optional(4).map(|lengths| lengths.cast(DType::I64)).filter(|lengths| !is_whole(lengths));
    let is_primitive = is_usual
        && lengths.is_none()
        && op.optional(7).is_none()
        && !op.flag("input_forget", false)?
        && (cell == Cell::Lstm || op.flag("linear_before_reset", false)?);

    let mut results = vec![Vec::new(); if cell == Cell::Lstm { 3 } else { 2 }];
    for (side, activations) in (0..directions as i64).zip(all.chunks(cell.activations().len())) {
        let in_order = |x: &Tensor| match &lengths {
            _ if side == 0 && direction != "reverse" => x.clone(),
            Some(lengths) => ReverseSequence { seq_dim: 0, batch_dim: 1 }.call((x, lengths)),
            None => x.reverse(0),
        };
        let weights = Weights {
            input: w.get(side),
            hidden: r.get(side),
            biases: [0, rows].map(|start| op.optional(3).map(|b| b.get(side).narrow(0, start, rows))),
            peepholes: op.optional(7).map(|p| parts(&p.get(side), 0, &[size; 3])).transpose()?,
        };
        let initial =
            |input| op.optional(input).map_or(Tensor::zeros(x.dtype(), [n, size]), |all| turned(all).get(side));
        let state = Vec::from_iter((5..4 + results.len()).map(initial));
        let (y, last) = match is_primitive {
            true => primitive(cell, &in_order(&x), &weights, &state, size)?,
            false => scanned(op, cell, &in_order(&x), &weights, &state, activations, lengths.as_ref())?,
        };
        results.iter_mut().zip([in_order(&y)].into_iter().chain(last)).for_each(|(all, one)| all.push(one));
    }
    let y = Tensor::stack(&results[0], 1);
    let y = if is_batch_first { y.move_axis(2, 0) } else { y };
    Ok([y].into_iter().chain(results[1..].iter().map(|sides| turned(Tensor::stack(sides, 0)))).collect())
}

fn primitive(
    cell: Cell,
    x: &Tensor,
    weights: &Weights,
    state: &[Tensor],
    size: usize,
) -> Result<(Tensor, Vec<Tensor>)> {
    let reordered = |all: &Tensor| {
        let gates = parts(all, 0, &vec![size; cell.gates().len()])?;
        Ok::<_, bprop::Error>(Tensor::concat(Vec::from_iter(cell.gates().iter().map(|&gate| &gates[gate])), 0))
    };
    let (w, r) = (reordered(&weights.input)?, reordered(&weights.hidden)?);
    let [wb, rb] = weights.biases.each_ref().map(|bias| bias.as_ref().map(reordered).transpose());
    if let [h, c] = state {
        let (y, h, c) = x.lstm(w, r, wb?, rb?, Some(h), Some(c));
        return Ok((y, vec![h, c]));
    }
    let (y, h) = x.gru(w, r, wb?, rb?, state.first());
    Ok((y, vec![h]))
}

/// A sequence that has ended keeps its state, and gives zeros.
fn scanned(
    op: &Call,
    cell: Cell,
    x: &Tensor,
    Weights { input, hidden, biases: [input_bias, hidden_bias], peepholes }: &Weights,
    state: &Vec<Tensor>,
    activations: &[Activation],
    lengths: Option<&Tensor>,
) -> Result<(Tensor, Vec<Tensor>)> {
    let ([steps, ..], [_, size]) = (extents::<3>(x)?, extents(hidden)?);
    let (clip, is_coupled) = (op.attribute::<Option<f64>>("clip")?, op.flag("input_forget", false)?);
    let resets_after = op.flag("linear_before_reset", false)?;
    let act = |which: usize, x: Tensor| activations[which](&clip.into_iter().fold(x, |x, clip| x.clamp(-clip, clip)));
    let gates = |all: &Tensor| parts(all, -1, &vec![size; cell.gates().len()]);
    let recurrent = |h: &Tensor| gates(&h.dense(hidden, hidden_bias));
    let step = |state: &Vec<Tensor>, (given, time): &(Tensor, Tensor)| {
        let (h, a, b) = (&state[0], gates(given)?, recurrent(&state[0])?);
        let next = match cell {
            Cell::Plain => vec![act(0, &a[0] + &b[0])],
            Cell::Gru => {
                let (update, reset) = (act(0, &a[0] + &b[0]), act(0, &a[1] + &b[1]));
                let recalled = if resets_after { reset * &b[2] } else { recurrent(&(reset * h))?.remove(2) };
                vec![(1.0 - &update) * act(1, &a[2] + recalled) + update * h]
            }
            Cell::Lstm => {
                let gate =
                    |at: usize, c: &Tensor| act(0, peepholes.iter().fold(&a[at] + &b[at], |x, p| x + &p[at] * c));
                let admit = gate(0, &state[1]);
                let keep = if is_coupled { 1.0 - &admit } else { gate(2, &state[1]) };
                let c = keep * &state[1] + admit * act(1, &a[3] + &b[3]);
                vec![gate(1, &c) * activations[2](&c), c]
            }
        };
        let Some(goes_on) = lengths.map(|lengths| lengths.greater(time).expand_dims(1)) else {
            return Ok((next.clone(), next[0].clone()));
        };
        Ok((next.zip_tensors(state, |new, old| goes_on.select(new, old)), goes_on.select(&next[0], 0.0)))
    };
    let (last, y) = scan(state, &(x.dense(input, input_bias), counting(steps)), step)?;
    Ok((y, last))
}
