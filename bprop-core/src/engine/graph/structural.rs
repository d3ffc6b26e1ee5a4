//! What the specialiser makes of each statement other than a call.

use std::sync::Arc;

use super::datum::{check_gradient, check_selector, item_position, selected};
use super::layout::Emitted;
use super::program::Action;
use super::specialize::{Evaluator, Flow, Staged};
use crate::engine::flow::StackAdd;
use crate::ir::{Kind, Site, Type};
use crate::ops::{Add, Depend, RowTensorAdd, RowTensorToDense};
use crate::plan::{Call, Facts, Origin, Reg, Regs};
use crate::primitive::{Erased, OpRef};
use crate::rule::anomaly::{self, Check};
use crate::rule::expander::meaning::Settled;
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, Result, ensure, error};

impl Evaluator<'_> {
    pub(super) fn primitive(&mut self, site: &Arc<Site>, inputs: &[Staged], outputs: &mut [Staged]) -> Flow<()> {
        let (op, mut regs) = (site.op.as_ref(), Regs::new());
        let blame =
            |error: crate::Error| error.within(op.declaration().name, None).at(site.caller).at_place(&site.place);
        for input in inputs {
            match input {
                Staged::Tensor(reg) => regs.push(*reg),
                Staged::Any(_) => {}
                Staged::Failed(_) => {
                    outputs.fill(input.clone());
                    return Ok(());
                }
                other => return Err(blame(error!(Type, "takes tensors, not {}", self.outline(other))).into()),
            }
        }
        if regs.len() < inputs.len() || op.declaration().shape_depends_on_data {
            let results = Type::Tuple(vec![Type::Any; outputs.len()].into());
            if let Staged::Tuple(results) = self.dynamic(Kind::Primitive(site.clone()), inputs, results)? {
                outputs.clone_from_slice(&results);
            }
            return Ok(());
        }
        let origin = Origin { caller: site.caller, composite: None };
        let results = site.scope.resume(|| match anomaly::is_on() {
            true => self.emit_checked(op, regs, origin),
            false => self.emit(op, regs, origin),
        });
        let results = results.map_err(|error| error.at(site.caller).at_place(&site.place))?;
        require_output_count(results.len(), outputs.len()).map_err(blame)?;
        outputs.iter_mut().zip(results).for_each(|(output, reg)| *output = Staged::Tensor(reg));
        Ok(())
    }

    fn emit(&mut self, op: OpRef<'_>, inputs: Regs, origin: Origin) -> Result<Regs> {
        let call = Call::of(op, &inputs.iter().map(|&reg| self.meta(reg)).collect_cold::<Vec<_>>())?;
        Ok(self.emitter.emit(&call, inputs, origin, |statement| self.emitted.push(Emitted::Statement(statement))))
    }

    /// [`emit`](Self::emit), with a check for anomalies on each output that needs one.
    #[cold]
    fn emit_checked(&mut self, op: OpRef<'_>, inputs: Regs, origin: Origin) -> Result<Regs> {
        let mut outputs = self.emit(op, inputs.clone(), origin)?;
        let sources = &inputs[..op.input_count()];
        for (index, output) in outputs.iter_mut().enumerate() {
            if let Some(check) = Check::of_output(op, index, self.meta(*output)) {
                let operands = std::iter::once(*output).chain(sources.iter().copied()).collect_cold();
                *output = self.emit(check.into_op(sources.len()).as_ref(), operands, Origin::default())?[0];
            }
        }
        Ok(outputs)
    }

    fn meta(&self, tensor: Reg) -> &Abstract {
        self.emitter.meta(tensor).expect("a tensor's register has an abstract")
    }

    pub(super) fn structural(&mut self, kind: &Kind, inputs: &[Staged]) -> Flow<Staged> {
        Ok(match (kind, inputs) {
            (Kind::Constant(array), _) => Staged::Tensor(self.emitter.constant(array.clone())),
            (Kind::MakeTuple, _) => self.structure(None, inputs)?,
            (Kind::Closure(code), _) => self.structure(Some(code), inputs)?,
            (Kind::Zero, _) => Staged::Zero,
            (_, [failed @ Staged::Failed(_), ..]) => failed.clone(),
            (Kind::Switch | Kind::SwitchLayer, _) => self.switch(kind, inputs)?,
            (Kind::Accumulate, [a, b]) => self.accumulate(a, b)?,
            (Kind::Like, [gradient, primal]) => self.like(gradient, primal)?,
            (Kind::LikeOrRows, [gradient, primal]) if self.is_differentiated() => self.like(gradient, primal)?,
            (Kind::LikeOrRows, [gradient, primal]) => self.like_or_rows(gradient, primal)?,
            (Kind::Anew, &[Staged::Tensor(reg)]) => Staged::Tensor(
                self.emit(OpRef { primitive: &Depend, groups: &[1, 0] }, [reg][..].into(), Origin::default())?[0],
            ),
            (Kind::Anew, [other]) => other.clone(),
            (Kind::Assume(meta), [value]) => self.typed(value, (**meta).clone())?,
            (Kind::Depend, [value, other]) => {
                self.dynamic(Kind::Depend, &[Staged::Zero, other.clone()], Type::Zero)?;
                value.clone()
            }
            (_, [Staged::Any(_)]) => self.dynamic(kind.clone(), inputs, Type::Any)?,
            (Kind::Part(_), [Staged::Zero]) => Staged::Zero,
            (_, [Staged::Tuple(items)]) => {
                item_position(kind, items.len())?.map_or(Staged::Zero, |at| items[at].clone())
            }
            _ => {
                return Err(error!(Type, "{} is not a tuple", self.outline(&inputs[0]))
                    .within("TupleGetItem", None)
                    .into());
            }
        })
    }

    /// Makes constants of the tensors in `values`, for every derivative of the program.
    pub(super) fn settle(&mut self, values: &mut [Staged]) -> Flow<()> {
        let inside = |this: &mut Self, items: &[Staged]| {
            let mut items = items.to_vec();
            this.settle(&mut items).map(|()| items)
        };
        for value in values {
            *value = match &*value {
                &Staged::Tensor(reg)
                    if self.meta(reg).is_differentiable() && self.emitter.constant_in(reg).is_none() =>
                {
                    let op = OpRef { primitive: &Settled, groups: &[1] };
                    Staged::Tensor(self.emit(op, [reg][..].into(), Origin::default())?[0])
                }
                Staged::Any(_) => self.dynamic(Kind::Settle, std::slice::from_ref(value), Type::Any)?,
                Staged::Tuple(items) => inside(self, items).and_then(|items| self.structure(None, &items))?,
                Staged::Closure(code, items) => {
                    inside(self, items).and_then(|items| self.structure(Some(code), &items))?
                }
                Staged::Choice(kind, items) => Staged::Choice(kind.clone(), inside(self, items)?.into()),
                _ => continue,
            };
        }
        Ok(())
    }

    fn switch(&mut self, kind: &Kind, inputs: &[Staged]) -> Flow<Staged> {
        let options = &inputs[1..];
        if !matches!(inputs[0], Staged::Any(_)) {
            check_selector(kind, &self.outline(&inputs[0]), options.len())?;
        }
        if let Staged::Tensor(reg) = inputs[0]
            && let Some(constant) = self.emitter.constant_in(reg).filter(|_| self.emitter.simplifies())
        {
            return Ok(options[selected(kind, constant, options.len())?].clone());
        }
        if options.iter().all(|option| matches!(option, Staged::Closure(..))) {
            return Ok(Staged::Choice(kind.clone(), inputs.into()));
        }
        let operands = inputs.iter().map(|input| self.pack(input)).collect_cold::<Flow<Vec<_>>>()?;
        // The zero env of a function that was not chosen must take no shapes: it is added to that of another function.
        let any = |is_it: fn(&Staged) -> bool| options.iter().any(is_it);
        let result =
            match any(|option| matches!(option, Staged::Zero)) && any(|option| matches!(option, Staged::Tuple(_))) {
                true => Type::Any,
                false => operands[1..].iter().try_fold(Type::Never, |ty, option| ty.join(&option.ty))?,
            };
        self.instruction(Action::Dynamic(kind.clone()), operands, result)
    }

    /// Gives a value that is known only at run time the abstract that it must have.
    fn typed(&mut self, value: &Staged, meta: Abstract) -> Flow<Staged> {
        let Staged::Any(_) = value else { return Ok(value.clone()) };
        let operand = self.pack(value)?;
        self.instruction(Action::Convert, vec![operand], Type::Tensor(meta))
    }

    fn like(&mut self, gradient: &Staged, primal: &Staged) -> Flow<Staged> {
        let meta = match primal {
            &Staged::Tensor(reg) => self.meta(reg).gradient(),
            Staged::Any(_) => return self.dynamic(Kind::Like, &[gradient.clone(), primal.clone()], Type::Any),
            _ => return Ok(gradient.clone()),
        };
        match gradient {
            Staged::Zero => return Ok(Staged::Tensor(self.emitter.constant(Array::symbolic_zeros(meta)))),
            &Staged::Tensor(reg) if self.holds_rows(gradient) => {
                let op = OpRef { primitive: &RowTensorToDense, groups: &[1] };
                let dense = self.emit(op, [reg][..].into(), Origin::default())?[0];
                return self.like(&Staged::Tensor(dense), primal);
            }
            &Staged::Tensor(reg) => check_gradient(self.meta(reg), &meta)?,
            _ => {}
        }
        self.typed(gradient, meta)
    }

    fn holds_rows(&self, value: &Staged) -> bool {
        matches!(value, &Staged::Tensor(reg) if self.meta(reg).is_row_sparse())
    }

    fn like_or_rows(&mut self, gradient: &Staged, primal: &Staged) -> Flow<Staged> {
        match (gradient, primal) {
            _ if self.holds_rows(gradient) => Ok(gradient.clone()),
            (Staged::Any(_), Staged::Tensor(_) | Staged::Any(_)) => {
                self.dynamic(Kind::LikeOrRows, &[gradient.clone(), primal.clone()], Type::Any)
            }
            _ => self.like(gradient, primal),
        }
    }

    fn accumulate(&mut self, a: &Staged, b: &Staged) -> Flow<Staged> {
        let is_zero = |value: &Staged| {
            matches!(value, Staged::Zero) || matches!(value, &Staged::Tensor(reg) if self.emitter.is_zero(reg))
        };
        Ok(match (a, b) {
            (failed @ Staged::Failed(_), _) | (_, failed @ Staged::Failed(_)) => failed.clone(),
            (zero, other) | (other, zero) if is_zero(zero) => other.clone(),
            (&Staged::Tensor(x), &Staged::Tensor(y)) => {
                let primitive: &dyn Erased = match self.meta(x).layout {
                    Layout::Stack => &StackAdd,
                    _ if self.holds_rows(a) || self.holds_rows(b) => &RowTensorAdd,
                    _ => &Add,
                };
                Staged::Tensor(
                    self.emit(OpRef { primitive, groups: &[1, 1] }, [x, y][..].into(), Origin::default())?[0],
                )
            }
            (known @ &Staged::Tensor(reg), unknown @ Staged::Any(_))
            | (unknown @ Staged::Any(_), known @ &Staged::Tensor(reg))
                if !self.holds_rows(known) =>
            {
                let typed = self.typed(unknown, self.meta(reg).clone())?;
                self.accumulate(known, &typed)?
            }
            (Staged::Tuple(a), Staged::Tuple(b)) => {
                let part = |items: &[Staged], index: usize| items.get(index).cloned().unwrap_or(Staged::Zero);
                let sums = (0..a.len().max(b.len())).map(|index| self.accumulate(&part(a, index), &part(b, index)));
                Staged::Tuple(sums.collect_cold::<Flow<_>>()?)
            }
            _ => self.dynamic(Kind::Accumulate, &[a.clone(), b.clone()], Type::Any)?,
        })
    }
}

pub(crate) fn require_output_count(found: usize, expected: usize) -> Result<()> {
    ensure!(found == expected, Value, "gives {found} outputs, not {expected}");
    Ok(())
}
