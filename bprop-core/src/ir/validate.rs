//! Checks that a graph is well formed. Debug builds check every graph that is made.

use super::{Body, Graph, Kind, Stmt, Var};
use crate::{Result, ensure};

impl Graph {
    /// Every variable is defined once and before its uses, so no hole survives, and every statement has the inputs
    /// and outputs that its kind calls for.
    pub(crate) fn validate(&self) -> Result<()> {
        let mut defined = vec![false; self.vars as usize];
        let define = |defined: &mut [bool], var: Var| {
            ensure!(defined.get(var as usize) == Some(&false), General, "%{var} is defined twice or out of range");
            defined[var as usize] = true;
            Ok(())
        };
        let require = |defined: &[bool], var: Var| {
            ensure!(defined.get(var as usize) == Some(&true), General, "%{var} is used before it is defined");
            Ok(())
        };
        self.captures.iter().chain(&self.params).try_for_each(|&var| define(&mut defined, var))?;
        for stmt in &self.body {
            ensure!(stmt.has_its_arity(), General, "`{stmt}` has the wrong number of inputs or outputs");
            stmt.inputs.iter().try_for_each(|&var| require(&defined, var))?;
            stmt.outputs.clone().try_for_each(|var| define(&mut defined, var))?;
        }
        require(&defined, self.output)
    }
}

impl Stmt {
    fn has_its_arity(&self) -> bool {
        let inputs = self.inputs.len();
        let takes_them = match &self.kind {
            Kind::Primitive(site) => return inputs == site.carries.len() && inputs >= site.op.as_ref().input_count(),
            Kind::Closure(code) => !matches!(code.body(), Body::Graph(graph) if graph.captures.len() != inputs),
            Kind::Constant(_) | Kind::This => inputs == 0,
            Kind::Zero => inputs <= 1,
            Kind::TupleGetItem { .. } | Kind::Part(_) | Kind::Assume(_) | Kind::Anew | Kind::Settle => inputs == 1,
            Kind::Depend | Kind::Accumulate | Kind::Like | Kind::LikeOrRows => inputs == 2,
            Kind::Switch => inputs == 3,
            Kind::Call | Kind::SwitchLayer => inputs >= 1,
            Kind::MakeTuple => true,
        };
        takes_them && self.outputs.len() == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_found() {
        let fault = |build: fn(&mut Graph) -> Var| {
            let mut graph = Graph::default();
            graph.add_params(1);
            graph.output = build(&mut graph);
            graph.validate().err().map(|error| error.to_string()).unwrap_or_default()
        };
        assert_eq!(fault(|graph| graph.push(Kind::Accumulate, [0, 0])), "");
        assert!(fault(|graph| graph.push(Kind::Accumulate, [0])).contains("wrong number"));
        assert!(fault(|graph| graph.push(Kind::Accumulate, [0, 1])).contains("%1 is used before"));
        assert!(fault(|graph| graph.fresh(1).start).contains("%1 is used before"));
        assert!(fault(|graph| (graph.params.push(0), 0).1).contains("defined twice"));
    }
}
