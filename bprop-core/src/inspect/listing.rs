//! A graph or a program as plain lists of values and calls, from which it is printed, drawn or handed out.

use std::any::Any;
use std::sync::Arc;

use crate::engine::flow::flow_of;
use crate::engine::graph::{Action, Instruction, Packed, Program};
use crate::ir::{Body, Code, Kind, Type};
use crate::plan::{Block, Control, Flow, Statement};
use crate::primitive::Op;
use crate::rule::expander::meaning::is_pullback_mark;
use crate::rule::marks::Named;
use crate::util::CollectCold;
use crate::value::Array;
use crate::{Abstract, Error};

/// The position of a value in its function.
pub(super) type Id = usize;

#[derive(Clone, Default)]
pub(super) enum Content {
    #[default]
    Computed,
    Constant(Array),
    /// The zero gradient of anything.
    Zero,
    /// A gradient that is an error if it is wanted.
    Failed(Error),
}

#[derive(Clone, Default)]
pub(super) struct Item {
    pub(super) name: Option<String>,
    pub(super) meta: Option<Abstract>,
    pub(super) content: Content,
}

pub(super) enum Verb {
    Primitive(Op),
    /// A call of one of these functions, each of which takes so many of the inputs. With a `Switch` or a
    /// `SwitchLayer`, the last input chooses.
    Call(Option<Kind>, Vec<(usize, usize)>),
    /// A loop or a branch, whose bodies are the functions from this index on.
    Flow(Arc<Flow>, usize),
    /// Something else of the engine's own.
    Other(String),
}

pub(super) struct Line {
    pub(super) work: Verb,
    pub(super) inputs: Vec<Id>,
    pub(super) outputs: Vec<Id>,
}

#[derive(Default)]
pub(super) struct Section {
    pub(super) name: Arc<str>,
    pub(super) values: Vec<Item>,
    pub(super) parameters: Vec<Id>,
    /// What runs as one: a single node, or a fused group.
    pub(super) steps: Vec<Vec<Line>>,
    pub(super) results: Vec<Id>,
}

impl Section {
    pub(super) fn nodes(&self) -> impl Iterator<Item = &Line> {
        self.steps.iter().flatten()
    }

    fn add(&mut self, meta: Option<&Abstract>, content: Content) -> Id {
        self.values.push(Item { name: None, meta: meta.cloned(), content });
        self.values.len() - 1
    }

    fn constant(&mut self, array: &Array) -> Id {
        self.add(Some(array.meta()), Content::Constant(array.clone()))
    }

    /// Gives a value the name in a call of `Named`, and says whether it is one.
    fn takes_name(&mut self, op: &Op, inputs: &[Id]) -> bool {
        let named = (&*op.primitive as &dyn Any).downcast_ref::<Named>();
        named.inspect(|named| _ = self.values[inputs[0]].name.get_or_insert_with(|| named.name.clone())).is_some()
    }

    /// Lists the statements of a block in these steps, and returns its outputs.
    fn list_block(&mut self, block: &Block, inputs: &[Id], steps: impl Iterator<Item = Vec<usize>>) -> Vec<Id> {
        inputs.iter().zip(&block.inputs).for_each(|(&id, meta)| self.values[id].meta = Some(meta.clone()));
        let mut ids: Vec<Id> = inputs.to_vec();
        ids.extend(block.constants.iter().map(|constant| self.constant(constant)));
        ids.resize(block.register_count(), 0);
        for step in steps {
            let node = |index: usize| {
                let statement @ Statement { call, .. } = &block.statements[index];
                let inputs: Vec<Id> = statement.inputs.iter().map(|&reg| ids[reg as usize]).collect_cold();
                if self.takes_name(&call.op, &inputs) || is_pullback_mark(call.declaration) {
                    statement.outputs().zip(inputs).for_each(|(reg, id)| ids[reg as usize] = id);
                    return None;
                }
                let outputs: Vec<Id> =
                    call.outputs.iter().map(|meta| self.add(Some(meta), Content::Computed)).collect_cold();
                statement.outputs().zip(&outputs).for_each(|(reg, &id)| ids[reg as usize] = id);
                let work = match (&call.flow, flow_of(&call.op)) {
                    (Some(flow), _) => Verb::Flow(flow.clone(), 0),
                    (None, Some(_)) => Verb::Other(call.label.into()),
                    (None, None) => Verb::Primitive(call.op.clone()),
                };
                Some(Line { work, inputs, outputs })
            };
            let nodes: Vec<Line> = step.into_iter().filter_map(node).collect_cold();
            self.steps.extend((!nodes.is_empty()).then_some(nodes));
        }
        block.outputs.iter().map(|&reg| ids[reg as usize]).collect_cold()
    }

    fn run_block(&mut self, block: &Block, inputs: &[Id], fused: bool) -> Vec<Id> {
        let start = self.steps.len();
        let written = self.list_block(block, inputs, (0..block.statements.len()).map(|index| vec![index]));
        if !fused {
            return written;
        }
        // A plan has no names in it, but its inputs and outputs keep theirs.
        self.steps.truncate(start);
        let (lowered, read, steps) = block.steps();
        let inputs: Vec<Id> = read.iter().map(|&position| inputs[position as usize]).collect_cold();
        let outputs = self.list_block(&lowered, &inputs, steps.into_iter());
        for (&output, &model) in outputs.iter().zip(&written) {
            self.values[output].name = self.values[output].name.clone().or_else(|| self.values[model].name.clone());
        }
        outputs
    }

    fn run(&mut self, instruction: &Instruction, inputs: Vec<Id>, fused: bool) -> Vec<Id> {
        let is_leaf = |ty: &Type| matches!(ty, Type::Tensor(_) | Type::Any);
        let work = match &instruction.action {
            Action::Run(block) => return self.run_block(block, &inputs, fused),
            Action::Dynamic(Kind::Primitive(site)) if self.takes_name(&site.op, &inputs) => return inputs,
            Action::Dynamic(Kind::Primitive(site)) => Verb::Primitive(site.op.clone()),
            // These only assert the abstract of a tensor.
            Action::Convert | Action::Dynamic(Kind::Like | Kind::LikeOrRows)
                if is_leaf(&instruction.operands[0].ty) && is_leaf(&instruction.result.ty) =>
            {
                return vec![inputs[0]];
            }
            Action::Convert => Verb::Other("Convert".into()),
            Action::Dynamic(kind) => Verb::Other(kind.to_string()),
            Action::Call { switch, targets } => {
                let counts = instruction.operands.iter().map(|operand| operand.leaves.len());
                Verb::Call(switch.clone(), targets.iter().copied().zip(counts).collect_cold())
            }
        };
        let types = parts(&instruction.result.ty).into_iter().filter(|ty| is_leaf(ty));
        let outputs: Vec<Id> = types.map(|ty| self.add(ty.meta(), Content::Computed)).collect_cold();
        self.steps.push(vec![Line { work, inputs, outputs: outputs.clone() }]);
        outputs
    }

    fn list_results(&mut self, result: &Packed, ids: &[Id]) {
        let mut leaves = result.leaves.iter().map(|&reg| ids[reg as usize]);
        for ty in parts(&result.ty) {
            let id = match ty {
                Type::Zeros(_) | Type::Zero => Some(self.add(ty.meta(), Content::Zero)),
                Type::Failed(poison) => Some(self.add(None, Content::Failed(poison.0.clone()))),
                _ => leaves.next(),
            };
            self.results.extend(id);
        }
    }
}

/// What is left when tuples and closures are opened.
fn parts(ty: &Type) -> Vec<&Type> {
    match ty {
        Type::Tuple(items) | Type::Closure(_, items) => items.iter().flat_map(parts).collect_cold(),
        other => vec![other],
    }
}

/// The functions of a specialised program, as they are written or as their plans run them.
pub(super) fn of_program(program: &Program, fused: bool) -> Vec<Section> {
    let list = |source: &crate::engine::graph::Procedure| {
        let mut function = Section { name: source.name.clone(), ..Section::default() };
        let mut ids = vec![0; source.registers];
        for reg in &source.params {
            let id = function.add(None, Content::Computed);
            function.parameters.push(id);
            reg.iter().for_each(|&reg| ids[reg as usize] = id);
        }
        source.constants.iter().for_each(|(reg, array)| ids[*reg as usize] = function.constant(array));
        for instruction in &source.instructions {
            let outputs =
                function.run(instruction, instruction.reads().map(|reg| ids[reg as usize]).collect_cold(), fused);
            instruction.result.leaves.iter().zip(outputs).for_each(|(&reg, id)| ids[reg as usize] = id);
        }
        function.list_results(&source.result, &ids);
        function
    };
    with_bodies(program.functions.iter().map(list).collect_cold(), fused)
}

/// A graph as it was traced, and then each graph that a closure is made of. Captures come before parameters.
pub(super) fn of_code(code: &Code) -> Vec<Section> {
    let (mut codes, mut functions) = (vec![code.clone()], Vec::new());
    while let Some(code) = codes.get(functions.len()).cloned() {
        let mut function = Section { name: code.name().clone(), ..Section::default() };
        let Body::Graph(graph) = code.body() else { unreachable!("only graphs are listed") };
        function.values.resize(graph.vars as usize, Item::default());
        let mut ids: Vec<Id> = (0..function.values.len()).collect_cold();
        function.parameters = graph.captures.iter().chain(&graph.params).map(|&var| var as Id).collect_cold();
        for stmt in &graph.body {
            let inputs: Vec<Id> = stmt.inputs.iter().map(|&var| ids[var as usize]).collect_cold();
            let work = match &stmt.kind {
                Kind::Constant(array) => {
                    ids[stmt.outputs.start as usize] = function.constant(array);
                    continue;
                }
                Kind::Primitive(site) if function.takes_name(&site.op, &inputs) => {
                    ids[stmt.outputs.start as usize] = inputs[0];
                    continue;
                }
                Kind::Primitive(site) => {
                    flow_of(&site.op).map_or_else(|| Verb::Primitive(site.op.clone()), |flow| Verb::Flow(flow, 0))
                }
                Kind::Closure(nested) if matches!(nested.body(), Body::Graph(_)) => {
                    let index = codes.iter().position(|known| known == nested).unwrap_or(codes.len());
                    codes.extend((index == codes.len()).then(|| nested.clone()));
                    Verb::Other(format!("Closure{{@{index}}}"))
                }
                other => Verb::Other(other.to_string()),
            };
            let outputs = stmt.outputs.clone().map(|var| var as Id).collect_cold();
            function.steps.push(vec![Line { work, inputs, outputs }]);
        }
        function.results.push(ids[graph.output as usize]);
        functions.push(function);
    }
    with_bodies(functions, false)
}

/// Appends the bodies of the loops and branches, and theirs in turn.
fn with_bodies(mut functions: Vec<Section>, fused: bool) -> Vec<Section> {
    let mut listed = 0;
    while listed < functions.len() {
        let (count, mut bodies) = (functions.len(), Vec::new());
        for line in functions[listed].steps.iter_mut().flatten() {
            let Verb::Flow(flow, first) = &mut line.work else { continue };
            *first = count + bodies.len();
            let names: &[&str] = if let Control::Branch = flow.control { &["then", "otherwise"] } else { &["step"] };
            for (body, &name) in flow.bodies.iter().zip(names) {
                let mut function = Section { name: name.into(), ..Section::default() };
                function.parameters =
                    body.inputs.iter().map(|meta| function.add(Some(meta), Content::Computed)).collect_cold();
                function.results = function.run_block(body, &function.parameters.clone(), fused);
                bodies.push(function);
            }
        }
        functions.append(&mut bodies);
        listed += 1;
    }
    functions
}
