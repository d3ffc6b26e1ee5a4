//! The books that the k-transform keeps for each node.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ir::{Graph, Kind, Stmt, Var};
use crate::util::CollectCold;
use crate::{Result, ensure};

/// The two graphs that the transform of one graph builds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    K,
    Tape,
}

/// K and its tape under construction. They share their variables, so the tape names forward values directly.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) graph: Graph,
    pub(super) sides: Vec<Side>,
}

/// Input `position` of statement `stmt` of a draft.
#[derive(Clone, Copy)]
pub(super) struct User {
    pub(super) stmt: usize,
    pub(super) position: usize,
}

impl Draft {
    pub(super) fn push_many(
        &mut self,
        side: Side,
        kind: Kind,
        inputs: &[Var],
        count: usize,
        stopped: bool,
    ) -> Range<Var> {
        self.sides.push(side);
        self.graph.push_many(kind, inputs.into(), count, stopped)
    }

    pub(super) fn push(&mut self, side: Side, kind: Kind, inputs: &[Var]) -> Var {
        self.push_many(side, kind, inputs, 1, false).start
    }

    /// An input of the newest statement.
    pub(super) fn last_user(&self, position: usize) -> User {
        User { stmt: self.sides.len() - 1, position }
    }

    fn patch(&mut self, users: &[User], old: Var, new: Var) -> Result<()> {
        for &User { stmt, position } in users {
            let input = &mut self.graph.body[stmt].inputs[position];
            ensure!(*input == old, General, "internal error: a registered input holds %{input}, not %{old}");
            *input = new;
        }
        Ok(())
    }

    /// The statements of one side, in order.
    pub(super) fn statements(&self, side: Side) -> impl DoubleEndedIterator<Item = &Stmt> {
        self.graph.body.iter().zip(&self.sides).filter(move |(_, own)| **own == side).map(|(stmt, _)| stmt)
    }
}

/// A node of the primal graph, with its counterpart in K and its gradient in the tape.
pub(super) struct Adjoint {
    primal: Var,
    k: Var,
    k_users: SmallVec<[User; 2]>,
    dout_hole: Var,
    dout: Option<Var>,
    dout_users: SmallVec<[User; 1]>,
}

impl Adjoint {
    /// Without a `k`, the adjoint has a k hole until [`update_k`](Self::update_k).
    pub(super) fn new(primal: Var, k: Option<Var>, draft: &mut Draft) -> Self {
        let k = k.unwrap_or_else(|| draft.graph.fresh(1).start);
        let dout_hole = draft.push(Side::Tape, Kind::Zero, &[k]);
        let k_users = std::iter::once(draft.last_user(0)).collect_cold();
        Self { primal, k, k_users, dout_hole, dout: None, dout_users: SmallVec::new() }
    }

    pub(super) fn primal(&self) -> Var {
        self.primal
    }

    pub(super) fn k(&self) -> Var {
        self.k
    }

    pub(super) fn register_k_user(&mut self, user: User) {
        self.k_users.push(user);
    }

    pub(super) fn update_k(&mut self, new: Var, draft: &mut Draft) -> Result<()> {
        draft.patch(&self.k_users, std::mem::replace(&mut self.k, new), new)
    }

    /// Always the dout hole, which stands for zeros like k.
    pub(super) fn dout(&self) -> Var {
        self.dout_hole
    }

    /// Whether any gradient has arrived. A node that gets none is stopped.
    pub(super) fn has_dout(&self) -> bool {
        self.dout.is_some()
    }

    pub(super) fn accumulate_dout(&mut self, gradient: Var, draft: &mut Draft) {
        self.dout = Some(self.dout.map_or(gradient, |sum| draft.push(Side::Tape, Kind::Accumulate, &[sum, gradient])));
    }

    pub(super) fn register_dout_user(&mut self, user: User) {
        self.dout_users.push(user);
    }

    /// Gives the hole's users the real gradient, if there is one.
    pub(super) fn call_dout_hole(&self, draft: &mut Draft) -> Result<()> {
        self.dout.map_or(Ok(()), |dout| draft.patch(&self.dout_users, self.dout_hole, dout))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs_of(draft: &Draft, var: Var) -> &[Var] {
        &draft.graph.body.iter().find(|stmt| stmt.outputs.contains(&var)).unwrap().inputs
    }

    fn with_dout_user(draft: &mut Draft) -> (Adjoint, Var) {
        let k = draft.graph.fresh(1).start;
        let mut adjoint = Adjoint::new(7, Some(k), draft);
        let user = draft.push(Side::Tape, Kind::MakeTuple, &[adjoint.dout()]);
        adjoint.register_dout_user(draft.last_user(0));
        (adjoint, user)
    }

    #[test]
    fn the_dout_hole_stays_until_it_is_called() {
        let mut draft = Draft::default();
        let [a, b] = [(); 2].map(|()| draft.graph.fresh(1).start);
        let (mut adjoint, user) = with_dout_user(&mut draft);
        let hole = adjoint.dout();
        adjoint.accumulate_dout(a, &mut draft);
        adjoint.accumulate_dout(b, &mut draft);
        assert_eq!((adjoint.primal(), adjoint.dout(), inputs_of(&draft, user)), (7, hole, &[hole][..]));
        adjoint.call_dout_hole(&mut draft).unwrap();
        assert_eq!(inputs_of(&draft, inputs_of(&draft, user)[0]), [a, b]);
    }

    #[test]
    fn zeros_stay_where_nothing_was_accumulated() {
        let mut draft = Draft::default();
        let (adjoint, user) = with_dout_user(&mut draft);
        adjoint.call_dout_hole(&mut draft).unwrap();
        assert_eq!(inputs_of(&draft, user), [adjoint.dout()]);
        assert!(matches!(draft.graph.body[0].kind, Kind::Zero));
    }

    #[test]
    fn update_k_fills_the_k_hole_everywhere() {
        let mut draft = Draft::default();
        let mut adjoint = Adjoint::new(0, None, &mut draft);
        let user = draft.push(Side::K, Kind::MakeTuple, &[adjoint.k()]);
        adjoint.register_k_user(draft.last_user(0));
        let real = draft.push(Side::K, Kind::This, &[]);
        adjoint.update_k(real, &mut draft).unwrap();
        assert_eq!(
            (adjoint.k(), inputs_of(&draft, user), inputs_of(&draft, adjoint.dout())),
            (real, &[real][..], &[real][..])
        );
    }

    #[test]
    fn patching_a_changed_input_is_an_error() {
        let mut draft = Draft::default();
        let mut adjoint = Adjoint::new(0, None, &mut draft);
        draft.graph.body[0].inputs[0] = 99;
        assert!(adjoint.update_k(5, &mut draft).unwrap_err().to_string().contains("internal error"));
    }
}
