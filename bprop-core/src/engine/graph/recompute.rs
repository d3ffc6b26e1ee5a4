//! The k-transform of a checkpointed graph, whose tape holds only the graph's inputs and runs it again.

use crate::ir::{Body, Code, Flags, Graph, Kind, Var};
use crate::util::CollectCold;
use crate::{Result, error};

/// K of `primal`, given the `ordinary` one whose tape saves everything.
///
/// Both passes are checkpointed graphs in their turn, so a higher derivative saves no more than this one.
pub(super) fn recomputing(primal: &Graph, ordinary: &Code) -> Result<Graph> {
    refuse_effects(primal, "a compiled `checkpoint`")?;
    let (captures, params) = (primal.captures.len(), primal.params.len());
    let checkpointed = || Graph { flags: Flags { recomputed: true, ..Flags::default() }, ..Graph::default() };
    let run = |graph: &mut Graph, inputs: &[Var], index: usize| {
        let function = graph.push(Kind::Closure(ordinary.clone()), inputs[..captures].iter().copied());
        let pair = graph.push(Kind::Call, std::iter::once(function).chain(inputs[captures..].iter().copied()));
        graph.push(Kind::TupleGetItem { index, of: Some(2) }, [pair])
    };

    let mut forward = checkpointed();
    let inputs: Vec<Var> = forward.add_captures(captures + params).collect_cold();
    forward.output = run(&mut forward, &inputs, 0);

    let mut tape = checkpointed();
    let inputs: Vec<Var> =
        tape.add_captures(captures + params).map(|input| tape.push(Kind::Anew, [input])).collect_cold();
    let (dout, ordinary_tape) = (tape.add_params(1).start, run(&mut tape, &inputs, 1));
    tape.output = tape.push(Kind::Call, [ordinary_tape, dout]);

    let mut k = Graph::default();
    let inputs = k.add_captures(captures).chain(k.add_params(params));
    let [forward, tape] = [("checkpoint", forward), ("tape(checkpoint)", tape)]
        .map(|(name, graph)| k.push(Kind::Closure(Code::new(name, Body::Graph(graph))), inputs.clone()));
    let out = k.push(Kind::Call, [forward]);
    k.output = k.push(Kind::MakeTuple, [out, tape]);
    Ok(k)
}

/// `repeater` runs the graph more than once.
pub(crate) fn refuse_effects(graph: &Graph, repeater: &str) -> Result<()> {
    graph.body.iter().try_for_each(|stmt| match &stmt.kind {
        Kind::Primitive(site) if site.op.as_ref().declaration().effects => {
            Err(error!(General, "{repeater} would repeat this effect; make the call outside it")
                .within(site.op.as_ref().declaration().name, None)
                .at(site.caller))
        }
        Kind::Closure(code) if let Body::Graph(nested) = code.body() => refuse_effects(nested, repeater),
        _ => Ok(()),
    })
}
