//! Tests what a primitive declares, and so what the engines assume of it, on the data of one call.

use super::numbers::{Precision, all_values, is_single, largest, like, tensor_of, values_of};
use super::shapes::shaken;
use super::trial::{Fault, Trial, Verdict};
use crate::engine::graph::Routine;
use crate::error::contain_panic;
use crate::operand::dispatch;
use crate::plan::{Block, Call, band_of};
use crate::primitive::{
    Bound, Grouped, KernelCall, MAX_OPERANDS, Op, OpRef, Signature, TileLoop, input_names, output_name,
};
use crate::rule::expander::compile_composition;
use crate::rule::expander::meaning::{is_residual, require_outputs};
use crate::util::CollectCold;
use crate::value::{Array, Arrays, Layout, with_element};
use crate::{Abstract, DTypeExt, Result, Storable, Tensor};

pub(super) fn of_call(trial: &Trial<'_>, op: &Op, inputs: &[Tensor]) -> Verdict {
    let data = inputs.iter().map(Tensor::concrete).collect_cold::<Result<Vec<_>>>()?;
    let call = Call::on(op.as_ref(), &data);
    // Such a call is made of others, in the dtypes that the forward pass takes.
    let is_adapted =
        op.as_ref().declaration().shape_depends_on_data && data.iter().any(|x| x.meta().dtype.is_storage());
    if call.is_err() && is_adapted { Ok(()) } else { Claims::of(trial, &*call?, &data)?.check() }
}

/// Tests the calls in a routine that are not built in, such as a backward kernel, if it is straight code.
pub(super) fn of_routine(trial: &Trial<'_>, routine: &Routine, arguments: &[Tensor]) -> Verdict {
    let inputs = routine.reads().iter().map(|&leaf| arguments[leaf].concrete()).collect_cold::<Result<Vec<_>>>()?;
    routine.block().map_or(Ok(()), |block| of_block(trial, block, &inputs))
}

fn of_block(trial: &Trial<'_>, block: &Block, inputs: &[&Array]) -> Verdict {
    let calls = || block.statements.iter().map(|statement| statement.call.declaration);
    if calls().all(|declaration| declaration.is_built_in()) || calls().any(|declaration| declaration.effects) {
        return Ok(());
    }
    let mut values: Vec<Array> = inputs.iter().copied().chain(&block.constants).cloned().collect_cold();
    for statement in &block.statements {
        let (call, operands) =
            (&statement.call, statement.inputs.iter().map(|&reg| &values[reg as usize]).collect_cold::<Vec<_>>());
        let claims = Claims::of(trial, call, &operands)?;
        if !call.declaration.is_built_in() {
            trial.note_called(call.declaration);
            claims.check().map_err(|fault| match fault {
                Fault::Wrong(error) => Fault::Wrong(error.within(call.declaration.name, None)),
                refused => refused,
            })?;
        }
        values.extend(
            claims.results.into_iter().map(|result| result.concrete().cloned()).collect_cold::<Result<Vec<_>>>()?,
        );
    }
    Ok(())
}

struct Claims<'a> {
    trial: &'a Trial<'a>,
    call: &'a Call,
    inputs: Vec<Tensor>,
    results: Vec<Tensor>,
    precision: Precision,
}

fn tensors(arrays: Arrays) -> Vec<Tensor> {
    arrays.into_iter().map(Tensor::from).collect_cold()
}

fn is_float(meta: &Abstract) -> bool {
    meta.dtype.has_gradient() && meta.layout == Layout::Dense
}

/// `factor * a + other * b`, and the size of its terms.
fn combination(a: &[f64], factor: f64, b: &[f64], other: f64) -> (Vec<f64>, f64) {
    (a.iter().zip(b).map(|(a, b)| factor * a + other * b).collect_cold(), largest(a).max(largest(b)))
}

impl<'a> Claims<'a> {
    fn of(trial: &'a Trial<'a>, call: &'a Call, data: &[&Array]) -> Result<Self> {
        let precision = Precision::of(call.inputs.iter().chain(&call.outputs).any(|meta| is_single(meta.dtype)));
        Ok(Self {
            trial,
            call,
            inputs: tensors(data.iter().copied().cloned().collect_cold()),
            results: tensors(call.run(data)?),
            precision,
        })
    }

    fn check(&self) -> Verdict {
        self.check_writing()?;
        self.check_composition()?;
        self.check_bands()?;
        // Sums of 16-bit floats are too coarse to tell, and such a call is a wider one anyway.
        if self.call.outputs.iter().any(|meta| meta.dtype.is_half()) {
            return Ok(());
        }
        self.trial.leniently("on other numbers", || self.check_linearity())?;
        self.check_product()
    }

    fn op(&self) -> OpRef<'_> {
        self.call.op.as_ref()
    }

    fn run(&self, op: OpRef<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(dispatch(op, &inputs.iter().collect::<Vec<_>>(), None, None)?.into_vec())
    }

    /// Compares each dense output with what `expected` gives for its position, along with the size of its terms.
    fn require(&self, found: &[Tensor], expected: &dyn Fn(usize) -> Result<(Vec<f64>, f64)>, claim: &str) -> Verdict {
        for (output, _) in self.call.outputs.iter().enumerate().filter(|(_, meta)| meta.layout == Layout::Dense) {
            let (found, (expected, size)) = (values_of(&found[output])?, expected(output)?);
            if found.len() != expected.len() {
                return Err(Fault::wrong(format_args!("{claim}: the shapes differ")));
            }
            let difference =
                |noise: f64| self.precision.difference(&found, &expected, 16.0 * self.precision.noise(size) + noise);
            // Near the end of the range, a term may overflow in one order and not in another.
            let overflows = size > if self.precision.epsilon > f64::EPSILON { 1e30 } else { 1e300 };
            if let Some(at) = difference(0.0).filter(|_| !overflows).and_then(|_| difference(30.0 * self.noise(output)))
            {
                let name = output_name(self.call.declaration, output);
                return Err(Fault::wrong(format_args!(
                    "{claim}: element {at} of `{name}` is {:?}, not {:?}",
                    found[at], expected[at]
                )));
            }
        }
        Ok(())
    }

    /// How far an output moves when the inputs are rounded otherwise, which shows terms that cancel.
    fn noise(&self, output: usize) -> f64 {
        let change = || {
            let moved = self.run(self.op(), &shaken(self.trial, &self.inputs, 8.0 * self.precision.epsilon)?)?;
            Ok(largest(&combination(&values_of(&moved[output])?, 1.0, &values_of(&self.results[output])?, -1.0).0))
        };
        (0..8).flat_map(|_| contain_panic(change)).fold(0.0, f64::max)
    }

    fn require_same(&self, found: &[Tensor], expected: &[Tensor], claim: &str) -> Verdict {
        self.require(
            found,
            &|output| values_of(&expected[output]).map(|values| (values.clone(), largest(&values))),
            claim,
        )
    }

    /// Outputs that hold `stale` throughout, or some other number if they are not floats.
    fn stale_outputs(&self, stale: f64) -> Result<Vec<Array>> {
        let filled = |meta: &Abstract| match meta.layout {
            Layout::Dense => tensor_of(
                meta.dtype,
                &meta.shape,
                &vec![
                    if stale.is_nan() && !is_float(meta) { 77.0 } else { stale };
                    meta.size() * meta.dtype.part_count()
                ],
            )
            .concrete()
            .cloned(),
            _ => Array::unfilled(meta),
        };
        self.call.outputs.iter().map(filled).collect_cold()
    }

    /// A kernel's results do not depend on what its outputs held, and those of a row not on the other rows.
    fn check_writing(&self) -> Verdict {
        if matches!(self.call.bound, Bound::Composition) {
            return Ok(());
        }
        let (op, data) = (self.op(), self.inputs.iter().map(Tensor::concrete).collect_cold::<Result<Vec<_>>>()?);
        let inputs = Grouped { items: self.call.tensors(), groups: op.groups };
        let binding = op.primitive.bound(Signature {
            inputs,
            names: self.call.declaration.inputs,
            data: &data,
            updates_first: false.into(),
        })?;
        let written = |stale: f64, by_rows: bool| -> Result<Option<Vec<Tensor>>> {
            let outputs = self.stale_outputs(stale)?;
            match (&binding.writer, &binding.bound) {
                (Some(writer), _) => writer(KernelCall::new(Grouped { items: &data, groups: op.groups }, &outputs))?,
                (_, Bound::Rows(tiles, _)) => run_rows(&**tiles, &data, &outputs[0], by_rows)?,
                _ => return Ok(None),
            }
            Ok(Some(tensors(outputs.into())))
        };
        if binding.writer.is_none() && !matches!(binding.bound, Bound::Rows(..)) {
            return Ok(());
        }
        let [Some(clean), Some(poisoned)] = [written(0.0, false)?, written(f64::NAN, false)?] else { return Ok(()) };
        self.require_same(
            &poisoned,
            &clean,
            "the kernel leaves an element of an unfilled output unwritten, or reads it first",
        )?;
        if let (Bound::Rows(..), Some(singly)) = (&binding.bound, written(0.0, true)?) {
            self.require_same(&singly, &clean, "`row_kernel` gives another result for a row alone")?;
        }
        if self.call.can_add() && is_float(&self.call.outputs[0]) {
            let (result, start) = (values_of(&clean[0])?, largest(&values_of(&clean[0])?));
            let mut sum = Array::unfilled(&self.call.outputs[0])?;
            with_element!(sum.meta().dtype, T => sum.as_exclusive_slice().into_iter().for_each(|all| all.fill(T::from_numbers(start, start))));
            if self.call.add_to(&data, &sum)? {
                let expected = combination(&result, 1.0, &vec![start; result.len()], 1.0);
                self.require(
                    &[sum.into()],
                    &|_| Ok(expected.clone()),
                    "it is declared `adds_to_output`, but does not only add",
                )?;
            }
        }
        Ok(())
    }

    fn check_composition(&self) -> Verdict {
        if !self.call.declaration.has_meaning {
            return Ok(());
        }
        let (composition, outputs) = compile_composition(self.op(), self.call.tensors())?;
        require_outputs(&outputs, &self.call.outputs).map_err(Fault::Wrong)?;
        let mut composed =
            tensors((composition.run)(&self.inputs.iter().map(Tensor::concrete).collect_cold::<Result<Vec<_>>>()?)?);
        for (at, _) in self.call.outputs.iter().enumerate().filter(|(_, meta)| is_residual(meta)) {
            composed.insert(at, self.results[at].clone());
        }
        self.require_same(&self.results, &composed, "the kernel differs from `compose`")
    }

    /// The inputs, with `change` applied to the floats at some positions.
    fn changed(
        &self,
        positions: &[usize],
        change: &dyn Fn(usize, Vec<f64>) -> Result<Vec<f64>>,
    ) -> Result<Vec<Tensor>> {
        let mut inputs = self.inputs.clone();
        for &at in positions {
            inputs[at] = like(&inputs[at], &change(at, values_of(&inputs[at])?)?)?;
        }
        Ok(inputs)
    }

    /// The inputs, with unrelated floats of the same size at some positions.
    fn shuffled(&self, positions: &[usize]) -> Result<Vec<Tensor>> {
        self.changed(positions, &|_, values| {
            Ok(values.iter().rev().zip(self.trial.draws(values.len())).map(|(value, draw)| value * draw).collect_cold())
        })
    }

    fn check_linearity(&self) -> Verdict {
        let (names, zeros) = (input_names(self.op()), |_, values: Vec<f64>| Ok(vec![0.0; values.len()]));
        let are_floats = |set: &[usize]| !set.is_empty() && set.iter().all(|&at| is_float(&self.call.inputs[at]));
        let floats_only = |expected: (Vec<f64>, f64), output: usize| match is_float(&self.call.outputs[output]) {
            true => expected,
            false => (vec![f64::NAN; expected.0.len()], 0.0),
        };
        for set in self.op().linear_sets().filter(|set| are_floats(set)) {
            let claim = format!(
                "it is declared `linear({})`, but is not",
                set.iter().map(|&at| &*names[at]).collect_cold::<Vec<_>>().join(", ")
            );
            let other = self.shuffled(&set)?;
            let mixed =
                self.changed(&set, &|at, values| Ok(combination(&values, -1.5, &values_of(&other[at])?, 0.75).0))?;
            let (of_other, of_zeros) =
                (self.run(self.op(), &other)?, self.run(self.op(), &self.changed(&set, &zeros)?)?);
            let combined = |factors: [f64; 2]| {
                let of_other = &of_other;
                move |output: usize| {
                    Ok(floats_only(
                        combination(
                            &values_of(&self.results[output])?,
                            factors[0],
                            &values_of(&of_other[output])?,
                            factors[1],
                        ),
                        output,
                    ))
                }
            };
            self.require(&of_zeros, &combined([0.0, 0.0]), &format!("{claim}, for zeros"))?;
            self.require(&self.run(self.op(), &mixed)?, &combined([-1.5, 0.75]), &format!("{claim}, for a sum"))?;
        }
        for &at in self.call.declaration.neutral {
            if are_floats(&[at]) && self.call.inputs.get(1 - at) == self.call.outputs.first() {
                let claim = format!("it is declared `neutral({})`, but a zero changes the other input", names[at]);
                self.require_same(
                    &self.run(self.op(), &self.changed(&[at], &zeros)?)?,
                    &self.inputs[1 - at..],
                    &claim,
                )?;
            }
        }
        Ok(())
    }

    /// A separable kernel gives its last rows from those of its input alone.
    fn check_bands(&self) -> Verdict {
        let extent = self.call.outputs.first().and_then(|output| output.shape.first()?.checked_sub(1));
        let Some((extent, (cut, call))) = extent.and_then(|extent| Some((extent, self.call.on_band(extent)?))) else {
            return Ok(());
        };
        let mut inputs: Vec<&Array> = self.inputs.iter().map(Tensor::concrete).collect_cold::<Result<_>>()?;
        let (band, expected) = (band_of(inputs[cut], 1, extent)?, band_of(self.results[0].concrete()?, 1, extent)?);
        inputs[cut] = &band;
        let claim = "`separable` does not hold for a band";
        let found = call.run(&inputs).map_err(|error| Fault::wrong(format_args!("{claim}: {error}")))?;
        let expected = values_of(&expected.into())?;
        self.require(&tensors(found), &|_| Ok((expected.clone(), largest(&expected))), claim)
    }

    /// The sum of two products is the product of their joined inputs.
    fn check_product(&self) -> Verdict {
        let Some(contraction) = self
            .op()
            .primitive
            .contracted()
            .filter(|_| self.inputs.len() == 2 && self.call.inputs.iter().all(is_float))
        else {
            return Ok(());
        };
        let (claim, other) = ("`contracted_axes` are not the axes that it sums over", self.shuffled(&[0, 1])?);
        let join = |at: usize| {
            let join = (contraction.join)(contraction.axes[at]);
            Ok(self
                .run(OpRef { primitive: &*join, groups: &[2] }, &[self.inputs[at].clone(), other[at].clone()])?
                .swap_remove(0))
        };
        let whole = (0..2).map(join).collect_cold::<Result<Vec<_>>>().and_then(|joined| self.run(self.op(), &joined));
        let whole = whole.map_err(|error| Fault::wrong(format_args!("{claim}: {error}")))?;
        let (first, second) = (all_values(&self.results)?, all_values(&self.run(self.op(), &other)?)?);
        self.require(&whole, &|output| Ok(combination(&first[output], 1.0, &second[output], 1.0)), claim)
    }
}

/// Runs a row kernel into a fresh `output`, on all the rows at once or on one at a time.
fn run_rows(tiles: &dyn TileLoop, inputs: &[&Array], output: &Array, singly: bool) -> Result<()> {
    let (meta, inputs) =
        (output.meta(), inputs.iter().map(|input| input.to_contiguous()).collect_cold::<Result<Vec<_>>>()?);
    let count = if singly { meta.shape.last().copied().unwrap_or(1) } else { meta.size() };
    for start in (0..meta.size()).step_by(count.max(1)) {
        let table: Vec<*mut u8> = inputs
            .iter()
            .chain([output])
            .map(|array| array.data().wrapping_add(start * meta.dtype.size()))
            .collect_cold();
        // SAFETY: the loop was bound to these abstracts, which are all alike, and nothing else holds the output.
        unsafe { tiles.run(&table, &std::array::from_fn::<_, MAX_OPERANDS, _>(|slot| slot as u32), count) };
    }
    Ok(())
}
