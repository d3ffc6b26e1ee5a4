//! Inference and simplification in one pass: runs a graph on abstracts, and emits what is left to do at run time.
//!
//! Calls of known functions are inlined, and tuples, closures and envs exist only here unless they cross a call that
//! stays. A function that stays is specialised for each signature; the result of a recursive one is found by
//! iteration. What cannot be known, such as a shape that depends on data or the tape of a branch, is specialised by
//! the machine when it gets there.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Emitted, lay_out};
use super::program::{Action, Instruction, Packed, Procedure, Program};
use crate::ir::{Body, Code, Graph, Kind, Poison, Type, source_name};
use crate::operand::context::without_overrides;
use crate::plan::{Emitter, Facts, Reg};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Error, Result, error};

/// Calls that the specialiser follows on the native stack. Deeper ones are left to the machine.
const DEEPEST: usize = 96;
/// Signatures of one function that may be waiting for each other's results.
const MOST_SIGNATURES: usize = 16;
/// Statements after which a function that was inlined before is called instead, so that programs stay small.
const INLINE_BUDGET: usize = 20_000;
/// Levels of tuples and closures that a signature describes.
const STRUCTURE_DEPTH: usize = 5;
/// Levels of tuples and closures in one value. Walking and dropping it recurses, so a taller one goes to the machine.
const TALLEST: usize = 2 * DEEPEST;

/// A value while specialising.
#[derive(Clone)]
pub(super) enum Staged {
    Tensor(Reg),
    Any(Reg),
    Zero,
    Failed(Error),
    Tuple(Rc<[Staged]>),
    Closure(Code, Rc<[Staged]>),
    /// A `Switch` or `SwitchLayer` among closures, with its inputs.
    Choice(Kind, Rc<[Staged]>),
}

/// Why evaluation ends early.
pub(super) enum Stop {
    Error(Error),
    /// A call that is not known to return.
    Diverged,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) type Flow<T> = std::result::Result<T, Stop>;

/// The type of a function value, and those of its arguments.
pub(crate) type Types = Vec<Type>;

struct Specialization {
    signature: Types,
    result: Type,
    /// None while it is being made.
    function: Option<Procedure>,
    recursive: bool,
}

#[derive(Default)]
struct Specializer {
    entries: Vec<Specialization>,
    index: FxHashMap<Types, usize>,
    depth: usize,
    /// Whether the result must have the same derivatives as the graph.
    is_differentiated: bool,
}

pub(super) fn specialize(signature: Types) -> Result<Program> {
    Specializer::default().program(signature)
}

/// Takes the registers of the parameters and the result, and gives what the function is to return instead.
type Select<'a> = &'a mut dyn FnMut(&Emitter, &[Reg], Packed) -> Result<Packed>;

/// [`specialize`] for a function that does not call itself, and is to compute only what `select` keeps.
pub(super) fn specialize_selecting(signature: Types, select: Select<'_>) -> Result<Program> {
    let entry = Specialization { signature: signature.clone(), result: Type::Never, function: None, recursive: false };
    let mut table = Specializer { entries: vec![entry], ..Specializer::default() };
    table.entries[0].function = Some(without_overrides(|| Evaluator::new(&mut table).function(&signature, select))?);
    Ok(Program { functions: table.entries.into_iter().filter_map(|entry| entry.function).collect_cold() })
}

/// [`specialize`], for a program that has the derivatives of the graph: every call is kept apart, what is stopped is
/// settled, and a checkpoint stays a function.
pub(crate) fn specialize_to_differentiate(signature: Types) -> Result<Program> {
    Specializer { is_differentiated: true, ..Specializer::default() }.program(signature)
}

impl Specializer {
    fn program(mut self, signature: Types) -> Result<Program> {
        // Each call in a graph brings its own overrides.
        without_overrides(|| self.function(signature))?;
        let mut functions: Vec<_> = self.entries.into_iter().filter_map(|entry| entry.function).collect_cold();
        super::unused::drop_unused_results(&mut functions);
        Ok(Program { functions })
    }

    fn function(&mut self, signature: Types) -> Result<usize> {
        if let Some(&known) = self.index.get(&signature) {
            self.entries[known].recursive |= self.entries[known].function.is_none();
            return Ok(known);
        }
        self.refuse_endless_signatures(&signature)?;
        let id = self.entries.len();
        self.index.insert(signature.clone(), id);
        self.entries.push(Specialization {
            signature: signature.clone(),
            result: Type::Never,
            function: None,
            recursive: false,
        });
        loop {
            let function = Evaluator::new(self).function(&signature, &mut |_, _, result| Ok(result))?;
            let entry = &mut self.entries[id];
            let assumed = std::mem::replace(&mut entry.result, Type::Never);
            entry.result = assumed.join(&function.result.ty)?;
            if !entry.recursive || entry.result == assumed {
                entry.function = Some(function);
                return Ok(id);
            }
            // What was made meanwhile rests on a result that has changed.
            self.entries.drain(id + 1..).for_each(|stale| _ = self.index.remove(&stale.signature));
        }
    }

    fn refuse_endless_signatures(&self, signature: &[Type]) -> Result<()> {
        let Type::Closure(code, _) = &signature[0] else { return Ok(()) };
        let is_same = |entry: &&Specialization| matches!(&entry.signature[0], Type::Closure(other, _) if other == code);
        if self.entries.iter().filter(|entry| entry.function.is_none()).filter(is_same).count() < MOST_SIGNATURES {
            return Ok(());
        }
        let shapes = Type::Tuple(signature.iter().flat_map(tensors_within).collect_cold());
        let advice = "a loop must keep its dtypes and shapes";
        Err(error!(
            Value,
            "the recursion through `{}` keeps changing shape, and has reached {shapes}; {advice}",
            source_name(code.name())
        )
        .within("Call", None))
    }
}

fn tensors_within(ty: &Type) -> Vec<Type> {
    match ty {
        Type::Tuple(items) | Type::Closure(_, items) => items.iter().flat_map(tensors_within).collect_cold(),
        other => other.meta().map(|_| other.clone()).into_iter().collect(),
    }
}

/// Makes one function.
pub(super) struct Evaluator<'a> {
    table: &'a mut Specializer,
    pub(super) emitter: Emitter,
    pub(super) emitted: Vec<Emitted>,
    /// The functions being inlined, and those that have been.
    inlining: Vec<Code>,
    inlined: FxHashSet<Code>,
    /// Structures already put in a register, by address.
    boxed: FxHashMap<usize, (Rc<[Staged]>, Reg)>,
    /// The levels of each structure that has more than one, by address.
    heights: FxHashMap<usize, (Rc<[Staged]>, usize)>,
}

impl<'a> Evaluator<'a> {
    fn new(table: &'a mut Specializer) -> Self {
        let mut emitter = Emitter::new(Scope::current().simplifies());
        emitter.shares &= !table.is_differentiated;
        Self {
            table,
            emitter,
            emitted: Vec::new(),
            inlining: Vec::new(),
            inlined: FxHashSet::default(),
            boxed: FxHashMap::default(),
            heights: FxHashMap::default(),
        }
    }

    fn function(mut self, signature: &[Type], select: Select<'_>) -> Result<Procedure> {
        let mut params = Vec::new();
        let values: Vec<Staged> = signature.iter().map(|ty| self.unpack(ty, &mut params)).collect_cold();
        let Staged::Closure(code, captures) = &values[0] else { return Err(not_a_function(&signature[0])) };
        let result = match self.inline(code, captures, &values[1..]).and_then(|value| self.pack(&value)) {
            Ok(result) => result,
            Err(Stop::Diverged) => Packed { ty: Type::Never, leaves: Vec::new() },
            Err(Stop::Error(error)) => return Err(error),
        };
        let result = select(&self.emitter, &params, result)?;
        let is_checkpoint =
            self.is_differentiated() && matches!(code.body(), Body::Graph(graph) if graph.flags.recomputed);
        Ok(Procedure { is_checkpoint, ..lay_out(code.name().clone(), &self.emitter, &params, self.emitted, result) })
    }

    pub(super) fn is_differentiated(&self) -> bool {
        self.table.is_differentiated
    }

    pub(super) fn call(&mut self, inputs: &[Staged]) -> Flow<Staged> {
        let arguments = &inputs[1..];
        match &inputs[0] {
            Staged::Any(_) => self.dynamic(Kind::Call, inputs, Type::Any),
            _ if self.table.depth >= DEEPEST => self.dynamic(Kind::Call, inputs, Type::Any),
            Staged::Closure(code, captures) if self.should_inline(code) => self.inline(code, captures, arguments),
            Staged::Closure(..) => self.residual_call(None, &inputs[..1], arguments),
            Staged::Choice(kind, choice) => self.residual_call(Some((kind, &choice[0])), &choice[1..], arguments),
            Staged::Failed(_) => Ok(inputs[0].clone()),
            other => Err(not_a_function(&self.pack(other)?.ty).into()),
        }
    }

    fn should_inline(&mut self, code: &Code) -> bool {
        let Body::Graph(graph) = code.body() else { return true };
        let makes_calls = || !graph.flags.wraps_bprop && graph.body.iter().any(|stmt| matches!(stmt.kind, Kind::Call));
        let repeats = !graph.flags.wraps_bprop && !self.inlined.insert(code.clone());
        let too_much = repeats && self.emitter.register_count() + self.inlined.len() > INLINE_BUDGET && makes_calls();
        let stays = graph.flags.never_inline || graph.flags.recomputed && self.is_differentiated();
        self.emitter.simplifies() && !stays && !too_much && !self.inlining.contains(code)
    }

    fn inline(&mut self, code: &Code, captures: &Rc<[Staged]>, arguments: &[Staged]) -> Flow<Staged> {
        let this = Staged::Closure(code.clone(), captures.clone());
        let meta = match code.body() {
            Body::Graph(graph) => return self.evaluate_graph(code, graph, &this, captures, arguments),
            Body::Meta(meta) => meta,
        };
        let types: Vec<Type> = arguments.iter().map(|argument| self.outline(argument)).collect_cold();
        if meta.needs_abstracts() {
            let elements = || types.iter().flat_map(Type::elements);
            if let Some(Type::Failed(Poison(error))) = elements().find(|ty| matches!(ty, Type::Failed(_))) {
                return Ok(Staged::Failed(error.clone()));
            }
            if elements().any(|ty| *ty == Type::Any) {
                return self.dynamic(Kind::Call, &[&[this], arguments].concat(), Type::Any);
            }
        }
        match meta.generate(&types) {
            Ok(made) => self.inline(&made, captures, arguments),
            Err(error) => Ok(Staged::Failed(error)),
        }
    }

    fn evaluate_graph(
        &mut self,
        code: &Code,
        graph: &Graph,
        this: &Staged,
        captures: &[Staged],
        arguments: &[Staged],
    ) -> Flow<Staged> {
        if graph.params.len() != arguments.len() {
            let (name, takes, given) = (source_name(code.name()), graph.params.len(), arguments.len());
            return Err(error!(Type, "`{name}` takes {takes} arguments, not {given}").within("Call", None).into());
        }
        let mut values = vec![Staged::Zero; graph.vars as usize];
        let given = graph.captures.iter().zip(captures).chain(graph.params.iter().zip(arguments));
        given.for_each(|(&var, value)| values[var as usize] = value.clone());
        self.inlining.push(code.clone());
        self.table.depth += 1;
        let mut inputs = Vec::new();
        let finished = graph.body.iter().try_for_each(|stmt| {
            inputs.clear();
            inputs.extend(stmt.inputs.iter().map(|&var| values[var as usize].clone()));
            let outputs = &mut values[stmt.outputs.start as usize..stmt.outputs.end as usize];
            // The inputs for the sake of a tape that is made here, and the outputs for one that is called here.
            let settles = stmt.stopped && self.is_differentiated();
            if settles {
                self.settle(&mut inputs)?;
            }
            match &stmt.kind {
                Kind::Primitive(site) => self.primitive(site, &inputs, outputs)?,
                Kind::Call => outputs[0] = self.call(&inputs)?,
                Kind::This => outputs[0] = this.clone(),
                other => outputs[0] = self.structural(other, &inputs)?,
            }
            if settles { self.settle(outputs) } else { Ok(()) }
        });
        self.table.depth -= 1;
        self.inlining.pop();
        finished.map(|()| values.swap_remove(graph.output as usize))
    }

    fn residual_call(
        &mut self,
        switch: Option<(&Kind, &Staged)>,
        closures: &[Staged],
        arguments: &[Staged],
    ) -> Flow<Staged> {
        let arguments = arguments.iter().map(|argument| self.pack(argument)).collect_cold::<Flow<Vec<_>>>()?;
        let (mut targets, mut operands, mut result) = (Vec::new(), Vec::new(), Type::Never);
        for closure in closures {
            let parts = [&[self.pack(closure)?], &arguments[..]].concat();
            let target = self.table.function(parts.iter().map(|part| part.ty.clone()).collect_cold())?;
            result = result.join(&self.table.entries[target].result)?;
            targets.push(target);
            operands
                .push(Packed { ty: Type::Any, leaves: parts.into_iter().flat_map(|part| part.leaves).collect_cold() });
        }
        operands.extend(switch.map(|(_, selector)| self.pack(selector)).transpose()?);
        self.instruction(Action::Call { switch: switch.map(|(kind, _)| kind.clone()), targets }, operands, result)
    }

    pub(super) fn dynamic(&mut self, kind: Kind, inputs: &[Staged], result: Type) -> Flow<Staged> {
        let operands = inputs.iter().map(|input| self.pack(input)).collect_cold::<Flow<_>>()?;
        self.instruction(Action::Dynamic(kind), operands, result)
    }

    pub(super) fn instruction(&mut self, action: Action, operands: Vec<Packed>, ty: Type) -> Flow<Staged> {
        let mut leaves = Vec::new();
        let (value, diverges) = (self.unpack(&ty, &mut leaves), ty == Type::Never);
        let instruction = Instruction { action, operands, result: Packed { ty, leaves }, released: Vec::new() };
        self.emitted.push(Emitted::Instruction(instruction.into()));
        if diverges { Err(Stop::Diverged) } else { Ok(value) }
    }

    /// A value of this type in fresh registers.
    fn unpack(&mut self, ty: &Type, leaves: &mut Vec<Reg>) -> Staged {
        match ty {
            Type::Tensor(_) | Type::Any => {
                let reg = self.emitter.unknown(ty.meta().cloned());
                leaves.push(reg);
                if *ty == Type::Any { Staged::Any(reg) } else { Staged::Tensor(reg) }
            }
            Type::Zeros(meta) => Staged::Tensor(self.emitter.constant(Array::symbolic_zeros(meta.clone()))),
            Type::Zero | Type::Never => Staged::Zero,
            Type::Failed(poison) => Staged::Failed(poison.0.clone()),
            Type::Tuple(items) => Staged::Tuple(items.iter().map(|item| self.unpack(item, leaves)).collect_cold()),
            Type::Closure(code, items) => {
                Staged::Closure(code.clone(), items.iter().map(|item| self.unpack(item, leaves)).collect_cold())
            }
        }
    }

    /// A value's type, without looking into functions or emitting anything.
    pub(super) fn outline(&self, value: &Staged) -> Type {
        match value {
            &Staged::Tensor(reg) => match self.emitter.meta(reg).cloned() {
                Some(meta) if self.emitter.is_zero(reg) => Type::Zeros(meta),
                meta => meta.map_or(Type::Any, Type::Tensor),
            },
            Staged::Zero => Type::Zero,
            Staged::Failed(error) => Type::Failed(Poison(error.clone())),
            Staged::Tuple(items) => Type::Tuple(items.iter().map(|item| self.outline(item)).collect_cold()),
            Staged::Closure(code, _) => Type::Closure(code.clone(), [].into()),
            Staged::Any(_) | Staged::Choice(..) => Type::Any,
        }
    }

    pub(super) fn pack(&mut self, value: &Staged) -> Flow<Packed> {
        let mut leaves = Vec::new();
        Ok(Packed { ty: self.describe(value, STRUCTURE_DEPTH, &mut leaves)?, leaves })
    }

    fn describe(&mut self, value: &Staged, depth: usize, leaves: &mut Vec<Reg>) -> Flow<Type> {
        let (items, code) = match value {
            Staged::Tuple(items) if depth > 0 => (items, None),
            Staged::Closure(code, items) if depth > 0 || items.is_empty() => (items, Some(code)),
            Staged::Tuple(items) | Staged::Closure(_, items) | Staged::Choice(_, items) => {
                leaves.push(self.in_one_register(value, items)?);
                return Ok(Type::Any);
            }
            leaf => {
                let ty = self.outline(leaf);
                if let (Staged::Tensor(reg) | Staged::Any(reg), Type::Tensor(_) | Type::Any) = (leaf, &ty) {
                    leaves.push(*reg);
                }
                return Ok(ty);
            }
        };
        let types = items.iter().map(|item| self.describe(item, depth - 1, leaves)).collect_cold::<Flow<_>>()?;
        Ok(if let Some(code) = code { Type::Closure(code.clone(), types) } else { Type::Tuple(types) })
    }

    /// A tuple, or with code a closure.
    pub(super) fn structure(&mut self, code: Option<&Code>, items: &[Staged]) -> Flow<Staged> {
        let height = |item: &Staged| match item {
            Staged::Tuple(inner) | Staged::Closure(_, inner) | Staged::Choice(_, inner) => {
                self.heights.get(&Rc::as_ptr(inner).addr()).map_or(1, |known| known.1)
            }
            _ => 0,
        };
        let (height, items) = (1 + items.iter().map(height).max().unwrap_or(0), Rc::<[Staged]>::from(items));
        let value =
            code.map_or_else(|| Staged::Tuple(items.clone()), |code| Staged::Closure(code.clone(), items.clone()));
        if height > TALLEST {
            return self.in_one_register(&value, &items).map(Staged::Any);
        }
        if height > 1 {
            self.heights.insert(Rc::as_ptr(&items).addr(), (items, height));
        }
        Ok(value)
    }

    fn in_one_register(&mut self, value: &Staged, items: &Rc<[Staged]>) -> Flow<Reg> {
        let address = Rc::as_ptr(items).addr();
        if let Some(&(_, reg)) = self.boxed.get(&address) {
            return Ok(reg);
        }
        let boxed = if let Staged::Choice(kind, inputs) = value {
            self.dynamic(kind.clone(), inputs, Type::Any)?
        } else {
            let mut leaves = Vec::new();
            let ty = self.describe(value, 1, &mut leaves)?;
            self.instruction(Action::Convert, vec![Packed { ty, leaves }], Type::Any)?
        };
        let Staged::Any(reg) = boxed else { unreachable!("a result of type `Any` is one register") };
        self.boxed.insert(address, (items.clone(), reg));
        Ok(reg)
    }
}

pub(super) fn not_a_function(ty: &Type) -> Error {
    error!(Type, "{ty} is not a function").within("Call", None)
}
