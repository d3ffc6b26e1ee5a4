//! Makes a run of small calls into one, for a primitive that declares a `bucket`. Effects keep their order.

use std::sync::Arc;

use super::{Call, Emitter, Facts, Reg, Statement};
use crate::ensure;
use crate::primitive::{Binding, Bound, OpRef};
use crate::util::CollectCold;
use crate::value::{Abstracts, Array, Layout};

/// Beyond this many bytes a call's fixed cost no longer matters, and joining inputs only adds a copy.
const CAPACITY: usize = 1 << 20;

/// The size of a call's input, if the call can share a bucket.
fn bytes_in_bucket(call: &Call) -> Option<usize> {
    let (true, [input], [_]) = (call.declaration.effects, &call.inputs[..], &call.outputs[..]) else { return None };
    (input.layout == Layout::Dense && call.op.primitive.bucketed().is_some()).then(|| input.bytes())
}

struct Packer<'a> {
    emitter: &'a mut Emitter,
    done: Vec<Statement>,
    /// The calls in the open bucket, and the size of their inputs.
    members: Vec<Statement>,
    bytes: usize,
    /// The statements that need a result of the open bucket, and whether each register is one of all their results.
    waiting: Vec<Statement>,
    is_pending: Vec<bool>,
    /// Where each register's value is once the buckets are made.
    names: Vec<Reg>,
}

/// A call waits for later ones until another effect comes, or one of them needs its result.
pub(super) fn with_buckets(emitter: &mut Emitter, statements: Vec<Statement>, outputs: &mut [Reg]) -> Vec<Statement> {
    if !statements.iter().any(|statement| bytes_in_bucket(&statement.call).is_some()) {
        return statements;
    }
    let (is_pending, names) =
        (vec![false; emitter.register_count()], (0..emitter.register_count() as Reg).collect_cold());
    let mut packer =
        Packer { emitter, done: Vec::new(), members: Vec::new(), bytes: 0, waiting: Vec::new(), is_pending, names };
    statements.into_iter().for_each(|statement| packer.add(statement));
    packer.close();
    let reads = packer.done.iter_mut().flat_map(|statement| &mut statement.inputs);
    reads.chain(outputs).for_each(|reg| *reg = packer.names[*reg as usize]);
    packer.done
}

impl Packer<'_> {
    fn add(&mut self, statement: Statement) {
        let (call, waits) = (&statement.call, statement.inputs.iter().any(|&reg| self.is_pending[reg as usize]));
        let list = match bytes_in_bucket(call) {
            Some(bytes) => {
                let is_alike = |member: &Statement| {
                    member.call.inputs[0].dtype == call.inputs[0].dtype
                        && member.call.op.primitive.equals(&*call.op.primitive)
                };
                if waits || self.bytes + bytes > CAPACITY || !self.members.first().is_none_or(is_alike) {
                    self.close();
                }
                self.bytes += bytes;
                &mut self.members
            }
            None if call.declaration.effects => {
                self.close();
                return self.done.push(statement);
            }
            None if waits => &mut self.waiting,
            None => return self.done.push(statement),
        };
        statement.outputs().for_each(|reg| self.is_pending[reg as usize] = true);
        list.push(statement);
    }

    fn close(&mut self) {
        let results = self.members.iter().chain(&self.waiting).flat_map(Statement::outputs);
        results.for_each(|reg| self.is_pending[reg as usize] = false);
        if let Some(call) = joined(&self.members) {
            let first = self.emitter.register_count() as Reg;
            for (member, meta) in self.members.iter().zip(&call.outputs) {
                self.names[member.first as usize] = self.emitter.unknown(Some(meta.clone()));
            }
            let inputs = self.members.iter().map(|member| member.inputs[0]).collect_cold();
            self.members = vec![Statement { call, inputs, first, origin: self.members[0].origin }];
        }
        self.done.append(&mut self.members);
        self.done.append(&mut self.waiting);
        self.bytes = 0;
    }
}

/// One call with the inputs and outputs of two or more.
fn joined(members: &[Statement]) -> Option<Arc<Call>> {
    let [first, _, ..] = members else { return None };
    let (primitive, kernel) = (&*first.call.op.primitive, first.call.op.primitive.bucketed()?);
    let inputs: Abstracts = members.iter().map(|member| member.call.inputs[0].clone()).collect_cold();
    let outputs: Abstracts = members.iter().map(|member| member.call.outputs[0].clone()).collect_cold();
    let expected = outputs.clone();
    let run = move |arrays: &[&Array]| {
        let results = kernel.0(arrays)?;
        ensure!(results.iter().map(Array::meta).eq(&expected), General, "`bucket` gives other outputs than its calls");
        Ok(results)
    };
    let (op, bound) = (OpRef { primitive, groups: &[members.len() as u32] }, Bound::Kernel(Box::new(run)));
    Some(Arc::new(Call::new(op, inputs, Binding::of(outputs, bound), first.call.scope.clone())))
}
