//! Branches and loops. What is decided while tracing is inlined, and the rest becomes `cond`, `scan` or `while_loop`.

use bprop::limits::call_depth;

use super::prelude::*;
use crate::graph::{Graph, Value};

operators! {
    "If" [any_dtype] => branch,
    "Loop" [any_value] => |op| Loop::of(op)?.run(),
    "Scan" [any_dtype] => scan_axes,
}

/// A traced loop of at most this many trips is unrolled, so its counter and its results can still set shapes.
const SHORT: i64 = 8;

fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(Value::tensor).collect()
}

fn values(tensors: &[Tensor]) -> Vec<Value> {
    tensors.iter().cloned().map(Value::Tensor).collect()
}

fn scalar(x: &Tensor) -> Tensor {
    x.reshape(Shape::default())
}

/// The value of a condition, unless it is traced.
fn decided(condition: &Tensor) -> Result<Option<bool>> {
    (has_data(condition) || condition.error().is_some()).then(|| condition.item()).transpose()
}

fn branch(op: &Call) -> Result<Vec<Value>> {
    let (condition, arm) = (scalar(&op.input(0)?), |name| op.run(op.graph(name)?, Vec::new()));
    match decided(&condition)? {
        Some(holds) => arm(if holds { "then_branch" } else { "else_branch" }),
        None => Ok(values(&cond(&condition, || tensors(&arm("then_branch")?), || tensors(&arm("else_branch")?))?)),
    }
}

fn scan_axes(op: &Call) -> Result<Vec<Tensor>> {
    ensure!(op.opset() >= 9, Value, "the form of opset 8 is not supported");
    let (body, mut state, count) = (op.graph("body")?, op.all()?, op.attribute::<usize>("num_scan_inputs")?);
    let carried = state.len().checked_sub(count).filter(|&carried| carried <= body.outputs.len());
    let carried = carried.ok_or_else(|| error!(Value, "its inputs and its body do not fit `num_scan_inputs`"))?;
    let setting = |name, at: usize| op.attribute_or(name, Vec::new()).map(|all| all.get(at).copied().unwrap_or(0i64));
    let ordered =
        |x: Tensor, name, at| setting(name, at).map(|backwards| if backwards == 0 { x } else { x.reverse(0) });
    let input = |(at, x): (usize, Tensor)| {
        ordered(x.move_axis(setting("scan_input_axes", at)?, 0), "scan_input_directions", at)
    };
    let xs = state.split_off(carried).into_iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
    let (last, ys) = scan(&state, &xs, |state, rows| {
        let mut next = tensors(&op.run(body, values(&[&state[..], rows].concat()))?)?;
        let ys = next.split_off(carried);
        Ok((next, ys))
    })?;
    let output = |(at, y)| Ok(ordered(y, "scan_output_directions", at)?.move_axis(0, setting("scan_output_axes", at)?));
    last.into_iter().map(Ok).chain(ys.into_iter().enumerate().map(output)).collect()
}

struct Loop<'a> {
    op: &'a Call<'a>,
    body: &'a Graph,
    most_trips: Tensor,
    /// How many results of each trip are stacked.
    stacked: usize,
}

/// The number of a trip, whether it is made, and what it starts from.
type State = (Tensor, Tensor, Vec<Value>);

impl<'a> Loop<'a> {
    fn of(op: &'a Call<'a>) -> Result<Self> {
        let (body, carried) = (op.graph("body")?, op.input_count().saturating_sub(2));
        let stacked = body.outputs.len().checked_sub(1 + carried);
        let stacked = stacked.ok_or_else(|| error!(Value, "its body returns less than it takes"))?;
        Ok(Self {
            op,
            body,
            stacked,
            most_trips: op.optional(0).map_or(Tensor::scalar(i64::MAX), |most| scalar(&most)),
        })
    }

    fn trip(&self, (number, goes_on, carried): &State) -> Result<(State, Vec<Tensor>)> {
        let mut next = self.op.run(self.body, [&values(&[number.clone(), goes_on.clone()]), &carried[..]].concat())?;
        let (ys, goes_on) = (tensors(&next.split_off(1 + carried.len()))?, scalar(&next.remove(0).tensor()?));
        Ok(((number + 1i64, goes_on, next), ys))
    }

    fn run(&self) -> Result<Vec<Value>> {
        let goes_on = self.op.optional(1).map_or(Tensor::scalar(true), |condition| scalar(&condition));
        let mut state = (Tensor::scalar(0i64), goes_on, self.op.values().get(2..).unwrap_or_default().to_vec());
        let (is_traced, limit) = (self.op.is_traced(), call_depth() as i64 / 2);
        // A body that needs its counter, changes its shapes or may stop early is no scan, and is unrolled instead.
        if let Some(trips) =
            self.most_trips.item::<i64>().ok().filter(|trips| is_traced && (SHORT + 1..=limit).contains(trips))
            && let Ok(results) = self.scanned(&state, trips as usize)
        {
            return Ok(results);
        }
        let mut stacks = vec![Vec::new(); self.stacked];
        for trip in 0.. {
            match decided(&state.1.logical_and(state.0.less(&self.most_trips)))? {
                Some(false) => break,
                None => return self.compiled(&state),
                _ if is_traced
                    && trip == SHORT
                    && let Ok(results) = self.compiled(&state) =>
                {
                    return Ok(results);
                }
                _ => {
                    ensure!(trip < limit, Value, "it has made {limit} trips; raise `limits::set_call_depth` if it ends")
                }
            }
            let ys;
            (state, ys) = self.trip(&state)?;
            stacks.iter_mut().zip(ys).for_each(|(stack, y)| stack.push(y));
        }
        let stacks = match stacks.first() {
            Some(first) if first.is_empty() => self.empty_stacks(&state),
            _ => stacks.iter().map(|stack| Tensor::stack(stack, 0)).collect(),
        };
        Ok([state.2, values(&stacks)].concat())
    }

    /// The stacks of no trips, whose shapes only a trip can tell.
    fn empty_stacks(&self, state: &State) -> Vec<Tensor> {
        match self.trip(state) {
            Ok((_, ys)) => ys.iter().map(|y| y.expand_dims(0).narrow(0, 0, 0)).collect(),
            Err(_) => vec![Tensor::zeros(DType::F32, [0]); self.stacked],
        }
    }

    fn scanned(&self, (_, goes_on, carried): &State, trips: usize) -> Result<Vec<Value>> {
        let (last, ys) = scan(&tensors(carried)?, &counting(trips), |carried, number| {
            let ((_, goes_further, next), ys) = self.trip(&(number.clone(), goes_on.clone(), values(carried)))?;
            ensure!([decided(goes_on)?, decided(&goes_further)?] == [Some(true); 2], Value, "it may stop early");
            Ok((tensors(&next)?, ys))
        })?;
        Ok(values(&[last, ys].concat()))
    }

    fn compiled(&self, (number, goes_on, carried): &State) -> Result<Vec<Value>> {
        let is_needed = (carried.len()..self.op.output_count()).any(|output| self.op.wants(output));
        ensure!(!is_needed, Value, "it stacks results, and the number of its trips is known only at run time");
        let (_, _, last) = while_loop(
            &(number.clone(), goes_on.clone(), tensors(carried)?),
            |(number, goes_on, _)| goes_on.logical_and(number.less(&self.most_trips)),
            |(number, goes_on, carried)| {
                let ((number, goes_on, next), _) = self.trip(&(number.clone(), goes_on.clone(), values(carried)))?;
                Ok((number, goes_on, tensors(&next)?))
            },
        )?;
        Ok(values(&last))
    }
}
