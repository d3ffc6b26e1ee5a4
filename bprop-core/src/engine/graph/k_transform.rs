//! The k-transform: `K(f)(x1..xn) = (out, tape)`, and `tape(dout) = (env, dx1..dxn)`.
//!
//! The env is the gradient of the function value: a tuple with an entry for each capture.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::adjoint::{Adjoint, Draft, Side};
use super::meta::{bprop_wrapper, lazily};
use super::recompute::recomputing;
use crate::Result;
use crate::ir::{Body, Code, Graph, Kind, Site, Stmt, Transform, Var, Vars};
use crate::operand::context::stamp;
use crate::primitive::Arity;
use crate::primitive::Mask;
use crate::util::CollectCold;

/// `active` says which captures and then which parameters need gradients; those past its end do.
pub(crate) fn k_transform(code: &Code, active: Vec<bool>, own_rules: bool) -> Result<Code> {
    let transform = Transform::Reverse { active: active.clone(), own_rules };
    code.transformed(&transform, stamp(), || {
        let name = format!("K({})", code.name());
        let body = match code.body() {
            Body::Meta(meta) => lazily(meta, 1, move |made| k_transform(made, active.clone(), own_rules)),
            Body::Graph(primal) => {
                let k = Body::Graph(Mapper::new(primal, &active, own_rules).finish(code)?);
                if primal.flags.recomputed { Body::Graph(recomputing(primal, &Code::new(&*name, k))?) } else { k }
            }
        };
        Ok(Code::new(name, body))
    })
}

struct Mapper<'a> {
    primal: &'a Graph,
    own_rules: bool,
    draft: Draft,
    adjoints: Vec<Option<Adjoint>>,
    /// Whether each variable can depend on something that needs a gradient.
    active: Vec<bool>,
    /// The tape that each call returns.
    tapes: FxHashMap<Var, Var>,
    /// Gradients of single elements of a tuple, which are put together when its own is needed.
    parts: FxHashMap<Var, Vec<Option<Var>>>,
    wrappers: FxHashMap<(usize, Mask, u64), Code>,
    backward_has_effects: bool,
}

impl<'a> Mapper<'a> {
    fn new(primal: &'a Graph, active: &[bool], own_rules: bool) -> Self {
        let mut mapper = Self {
            primal,
            own_rules,
            draft: Draft::default(),
            adjoints: std::iter::repeat_with(|| None).take(primal.vars as usize).collect_cold(),
            active: vec![false; primal.vars as usize],
            tapes: FxHashMap::default(),
            parts: FxHashMap::default(),
            wrappers: FxHashMap::default(),
            backward_has_effects: false,
        };
        let graph = &mut mapper.draft.graph;
        let ks = graph.add_captures(primal.captures.len()).chain(graph.add_params(primal.params.len()));
        for (position, (&var, k)) in primal.captures.iter().chain(&primal.params).zip(ks).enumerate() {
            mapper.define(var, Some(k), active.get(position).is_none_or(|&needed| needed));
        }
        mapper
    }

    fn define(&mut self, var: Var, k: Option<Var>, active: bool) {
        self.adjoints[var as usize] = Some(Adjoint::new(var, k, &mut self.draft));
        self.active[var as usize] = active;
    }

    fn adjoint(&mut self, var: Var) -> (&mut Adjoint, &mut Draft) {
        (
            self.adjoints[var as usize].as_mut().expect("a valid graph defines a variable before its uses"),
            &mut self.draft,
        )
    }

    /// Pushes a statement whose inputs are the counterparts of `primals` followed by `others`.
    fn push_on_ks(&mut self, side: Side, stmt: (Kind, usize, bool), primals: &[Var], others: &[Var]) -> Range<Var> {
        let inputs: Vars =
            primals.iter().map(|&var| self.adjoint(var).0.k()).chain(others.iter().copied()).collect_cold();
        let outputs = self.draft.push_many(side, stmt.0, &inputs, stmt.1, stmt.2);
        for (position, &var) in primals.iter().enumerate() {
            let (adjoint, draft) = self.adjoint(var);
            adjoint.register_k_user(draft.last_user(position));
        }
        outputs
    }

    fn tape(&mut self, kind: Kind, inputs: &[Var]) -> Var {
        self.draft.push(Side::Tape, kind, inputs)
    }

    fn tape_on_ks(&mut self, kind: Kind, primals: &[Var], others: &[Var]) -> Var {
        self.push_on_ks(Side::Tape, (kind, 1, false), primals, others).start
    }

    /// Pushes a statement of the tape, and gives it the dout of `var` as input `position`.
    fn tape_on_dout(&mut self, var: Var, position: usize, push: impl FnOnce(&mut Self, Var) -> Var) -> Var {
        let hole = self.adjoint(var).0.dout();
        let result = push(self, hole);
        let (adjoint, draft) = self.adjoint(var);
        adjoint.register_dout_user(draft.last_user(position));
        result
    }

    /// The whole gradient of a variable, once all its users are done.
    fn dout(&mut self, var: Var) -> Var {
        let alone = self.tape_on_dout(var, 0, |this, hole| this.tape(Kind::MakeTuple, &[hole]));
        self.tape(Kind::Part(0), &[alone])
    }

    fn accumulate(&mut self, var: Var, gradient: impl FnOnce(&mut Self) -> Var) {
        if self.active[var as usize] {
            let gradient = gradient(self);
            let (adjoint, draft) = self.adjoint(var);
            adjoint.accumulate_dout(gradient, draft);
        }
    }

    /// Hands each of `vars` its element of a tuple of gradients.
    fn distribute(&mut self, gradients: Var, vars: &[Var]) {
        for (index, &var) in vars.iter().enumerate() {
            self.accumulate(var, |this| this.tape(Kind::Part(index), &[gradients]));
        }
    }

    fn gather_parts(&mut self, var: Var) {
        if let Some(parts) = self.parts.remove(&var) {
            let zero = self.tape(Kind::Zero, &[]);
            let parts: Vec<Var> = parts.into_iter().map(|part| part.unwrap_or(zero)).collect_cold();
            self.accumulate(var, |this| this.tape(Kind::MakeTuple, &parts));
        }
    }

    fn map_forward(&mut self, stmt: &Stmt) -> Result<()> {
        let mut active = stmt.carriers().any(|(_, var)| self.active[var as usize]);
        let mut kind = stmt.kind.clone();
        match &stmt.kind {
            // K itself is not complete yet, so a recursive use of it is a k hole.
            Kind::This => {
                active = self.primal.captures.iter().any(|&var| self.active[var as usize]);
                self.define(stmt.outputs.start, None, active);
                return Ok(());
            }
            Kind::Closure(code) => {
                let captures = stmt.inputs.iter().map(|&var| self.active[var as usize]).collect_cold();
                kind = Kind::Closure(k_transform(code, captures, self.own_rules)?);
            }
            Kind::LikeOrRows if active => kind = Kind::Like,
            _ => {}
        }
        let mut ks = self.push_on_ks(Side::K, (kind, stmt.outputs.len(), stmt.stopped), &stmt.inputs, &[]);
        if let Kind::Call = stmt.kind {
            let [tape, out] =
                [1, 0].map(|index| self.draft.push(Side::K, Kind::TupleGetItem { index, of: Some(2) }, &[ks.start]));
            self.tapes.insert(stmt.outputs.start, tape);
            ks = out..out + 1;
        }
        stmt.outputs.clone().zip(ks).for_each(|(var, k)| self.define(var, Some(k), active));
        Ok(())
    }

    /// Whether other ranks may wait for this statement's backward pass, which then runs even with no gradient.
    fn is_awaited(&self, stmt: &Stmt, within: &Code) -> bool {
        let may_communicate = match &stmt.kind {
            Kind::Primitive(site) => site.op.as_ref().declaration().collective,
            Kind::Call => within.has_collectives(),
            _ => false,
        };
        may_communicate && stmt.outputs.clone().any(|var| self.active[var as usize])
    }

    /// Returns the gradient of the running function itself, if this statement is `This`.
    fn map_backward(&mut self, stmt: &Stmt, within: &Code) -> Option<Var> {
        stmt.outputs.clone().for_each(|var| self.gather_parts(var));
        if !stmt.outputs.clone().any(|var| self.adjoint(var).0.has_dout()) && !self.is_awaited(stmt, within) {
            return None;
        }
        if let Kind::Primitive(site) = &stmt.kind {
            self.map_primitive(stmt, site);
            return None;
        }
        let (dout, inputs) = (self.dout(stmt.outputs.start), &stmt.inputs);
        match &stmt.kind {
            Kind::This => return Some(dout),
            Kind::MakeTuple | Kind::Closure(_) => self.distribute(dout, inputs),
            Kind::Call => {
                let gradients = self.tape(Kind::Call, &[self.tapes[&stmt.outputs.start], dout]);
                self.distribute(gradients, inputs);
            }
            &Kind::TupleGetItem { index, .. } | &Kind::Part(index) => {
                let mut parts = self.parts.remove(&inputs[0]).unwrap_or_default();
                parts.resize(parts.len().max(index + 1), None);
                parts[index] = Some(parts[index].map_or(dout, |sum| self.tape(Kind::Accumulate, &[sum, dout])));
                self.parts.insert(inputs[0], parts);
            }
            Kind::Switch | Kind::SwitchLayer => {
                let zero = self.tape(Kind::Zero, &[]);
                for (position, var) in stmt.carriers() {
                    let options: Vars =
                        (1..inputs.len()).map(|at| if at == position { dout } else { zero }).collect_cold();
                    self.accumulate(var, |this| this.tape_on_ks(stmt.kind.clone(), &inputs[..1], &options));
                }
            }
            _ => stmt.carriers().for_each(|(_, var)| self.accumulate(var, |_| dout)),
        }
        None
    }

    /// Calls the rule on the inputs, `out` and `dout`. It never sees a monad.
    fn map_primitive(&mut self, stmt: &Stmt, site: &Arc<Site>) {
        let op = site.op.as_ref();
        let inputs = &stmt.inputs[..op.input_count()];
        let needs: Mask = inputs
            .iter()
            .zip(&site.carries)
            .map(|(&var, &carries)| carries && self.active[var as usize])
            .collect_cold();
        let key = (Arc::as_ptr(&site.op.primitive).addr(), needs.clone(), site.scope.stamp());
        let wrapper =
            self.wrappers.entry(key).or_insert_with(|| bprop_wrapper(site, needs.clone(), self.own_rules)).clone();
        self.backward_has_effects |= op.declaration().side_effect_backprop;

        let outs: Vars = stmt.outputs.clone().collect_cold();
        let like = if op.declaration().row_sparse_dout { Kind::LikeOrRows } else { Kind::Like };
        let douts: Vars = outs.iter().map(|&out| self.dout_like_out(like.clone(), out)).collect_cold();
        let mut arguments = Vars::from_elem(self.tape(Kind::Closure(wrapper), &[]), 1);
        for (input, positions) in op.inputs() {
            arguments.push(match (input.arity, &inputs[positions]) {
                (Arity::Tuple, vars) => self.tape_on_ks(Kind::MakeTuple, vars, &[]),
                (_, []) => self.tape(Kind::Zero, &[]),
                (_, vars) => self.adjoint(vars[0]).0.k(),
            });
        }
        if op.declaration().output_count() == Some(1) {
            arguments.extend([self.adjoint(outs[0]).0.k(), douts[0]]);
        } else {
            arguments.extend([self.tape_on_ks(Kind::MakeTuple, &outs, &[]), self.tape(Kind::MakeTuple, &douts)]);
        }
        let gradients = self.tape(Kind::Call, &arguments);
        for (index, (input, positions)) in
            op.inputs().enumerate().filter(|(_, (_, at))| needs[at.clone()].contains(&true))
        {
            let gradient = self.tape(Kind::Part(index), &[gradients]);
            match input.arity {
                Arity::Tuple => self.distribute(gradient, &inputs[positions]),
                _ => self.accumulate(inputs[positions.start], |_| gradient),
            }
        }
    }

    fn dout_like_out(&mut self, like: Kind, out: Var) -> Var {
        let k = self.adjoint(out).0.k();
        self.tape_on_dout(out, 0, |this, hole| this.tape(like, &[hole, k]))
    }

    fn finish(mut self, code: &Code) -> Result<Graph> {
        let (primal, name) = (self.primal, code.name());
        primal.body.iter().try_for_each(|stmt| self.map_forward(stmt))?;
        let seed = self.draft.graph.fresh(1).start;
        self.accumulate(primal.output, |_| seed);
        let recursive_envs: Vec<Var> =
            primal.body.iter().rev().filter_map(|stmt| self.map_backward(stmt, code)).collect_cold();

        let mut douts_of =
            |vars: &[Var]| vars.iter().map(|&var| (self.gather_parts(var), self.dout(var)).1).collect_cold::<Vec<_>>();
        let (captures, mut gradients) = (douts_of(&primal.captures), douts_of(&primal.params));
        let env = self.tape(Kind::MakeTuple, &captures);
        gradients
            .insert(0, recursive_envs.into_iter().fold(env, |env, more| self.tape(Kind::Accumulate, &[env, more])));
        let tape_output = self.tape(Kind::MakeTuple, &gradients);

        let mut k = Graph { flags: primal.flags, ..Graph::default() };
        (k.flags.wraps_bprop, k.flags.recomputed) = (false, false);
        for stmt in primal.body.iter().filter(|stmt| matches!(stmt.kind, Kind::This)) {
            let (adjoint, draft) = self.adjoint(stmt.outputs.start);
            let this = draft.graph.fresh(1);
            adjoint.update_k(this.start, draft)?;
            k.body.push(Stmt { outputs: this, ..stmt.clone() });
        }
        let out = self.adjoint(primal.output).0.k();
        for (var, adjoint) in
            self.adjoints.iter().enumerate().filter_map(|(var, adjoint)| Some((var, adjoint.as_ref()?)))
        {
            debug_assert_eq!(adjoint.primal() as usize, var);
            adjoint.call_dout_hole(&mut self.draft)?;
        }

        let (mut tape, forward_values) = close_tape(&self.draft, seed, tape_output);
        tape.flags.re_auto_monad = self.backward_has_effects;
        k.body.extend(self.draft.statements(Side::K).cloned());
        (k.captures, k.params, k.vars) = (self.draft.graph.captures, self.draft.graph.params, self.draft.graph.vars);
        let tape = k.push(Kind::Closure(Code::new(format!("tape({name})"), Body::Graph(tape))), forward_values);
        k.output = k.push(Kind::MakeTuple, [out, tape]);
        Ok(k)
    }
}

/// Makes the tape a graph of its own, without the holes that were filled, and lists the forward values it captures.
fn close_tape(draft: &Draft, seed: Var, output: Var) -> (Graph, Vec<Var>) {
    let mut used = vec![false; draft.graph.vars as usize];
    used[output as usize] = true;
    draft.statements(Side::Tape).flat_map(|stmt| &stmt.inputs).for_each(|&var| used[var as usize] = true);
    let (mut tape, mut forward_values) = (Graph::default(), Vec::new());
    let mut renamed: Vec<Option<Var>> = vec![None; used.len()];
    renamed[seed as usize] = Some(tape.add_params(1).start);
    for stmt in draft.statements(Side::Tape) {
        let is_zero = matches!(stmt.kind, Kind::Zero);
        if is_zero && !used[stmt.outputs.start as usize] {
            continue;
        }
        // A zero takes its shape where it is used, so it need not keep its k alive.
        let inputs: Vars = (stmt.inputs.iter().filter(|_| !is_zero))
            .map(|&var| {
                *renamed[var as usize].get_or_insert_with(|| (forward_values.push(var), tape.add_captures(1).start).1)
            })
            .collect_cold();
        renamed[stmt.outputs.start as usize] = Some(tape.push(stmt.kind.clone(), inputs));
    }
    tape.output = renamed[output as usize].unwrap_or_default();
    (tape, forward_values)
}
