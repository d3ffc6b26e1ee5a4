//! The forward transform: `F(f)(x1..xn, dx1..dxn) = (out, dout)`. It keeps no tape.
//!
//! A closure captures its free variables and then their tangents, so a function value has no tangent of its own.

use super::meta::{lazily, tangent_meta};
use crate::Result;
use crate::ir::{Body, Code, Graph, Kind, Transform, Var, Vars};
use crate::operand::context::stamp;
use crate::util::CollectCold;

pub(crate) fn tangent_transform(code: &Code) -> Result<Code> {
    code.transformed(&Transform::Tangent, stamp(), || {
        let body = match code.body() {
            Body::Meta(meta) => lazily(meta, 2, tangent_transform),
            Body::Graph(primal) => Body::Graph(map_graph(primal)?),
        };
        Ok(Code::new(format!("F({})", code.name()), body))
    })
}

fn map_graph(primal: &Graph) -> Result<Graph> {
    // The primal's variables keep their numbers.
    let mut graph = Graph { vars: primal.vars, flags: primal.flags, ..Graph::default() };
    graph.flags.wraps_bprop = false;
    (graph.captures, graph.params) = (primal.captures.clone(), primal.params.clone());
    let zero = graph.push(Kind::Zero, []);
    let mut tangents = vec![zero; primal.vars as usize];
    let given = graph.add_captures(primal.captures.len()).chain(graph.add_params(primal.params.len()));
    primal
        .captures
        .iter()
        .chain(&primal.params)
        .zip(given)
        .for_each(|(&var, tangent)| tangents[var as usize] = tangent);

    for stmt in &primal.body {
        let mut moving = Vars::from_elem(zero, stmt.inputs.len());
        stmt.carriers().for_each(|(position, var)| moving[position] = tangents[var as usize]);
        let (out, mut mapped) = (stmt.outputs.start, stmt.clone());
        if matches!(stmt.kind, Kind::LikeOrRows) && moving[0] != zero {
            mapped.kind = Kind::Like;
        }
        let tangent = match &stmt.kind {
            Kind::Closure(code) => {
                mapped.kind = Kind::Closure(tangent_transform(code)?);
                mapped.inputs.extend(moving);
                graph.body.push(mapped);
                continue;
            }
            Kind::Call => {
                let inputs = stmt.inputs.iter().chain(&moving[1..]).copied().collect_cold();
                let pair = graph.push_many(Kind::Call, inputs, 1, stmt.stopped).start;
                (mapped.kind, mapped.inputs) = (Kind::TupleGetItem { index: 0, of: Some(2) }, Vars::from_elem(pair, 1));
                graph.body.push(mapped);
                if stmt.stopped { zero } else { graph.push(Kind::TupleGetItem { index: 1, of: Some(2) }, [pair]) }
            }
            _ if (graph.body.push(mapped), moving.iter().all(|&tangent| tangent == zero)).1 => continue,
            Kind::Primitive(site) => {
                let inputs = &stmt.inputs[..site.op.as_ref().input_count()];
                let mut arguments = Vars::from_elem(graph.push(Kind::Closure(tangent_meta(site)), []), 1);
                arguments.extend(inputs.iter().copied().chain(stmt.outputs.clone()));
                let typed = |(&tangent, &input): (&Var, &Var)| graph.push(Kind::Like, [tangent, input]);
                arguments.extend(moving.iter().zip(inputs).map(typed));
                let results = graph.push(Kind::Call, arguments);
                for (index, var) in stmt.outputs.clone().enumerate() {
                    tangents[var as usize] = graph.push(Kind::Part(index), [results]);
                }
                continue;
            }
            &Kind::TupleGetItem { index, .. } => graph.push(Kind::Part(index), moving),
            Kind::Switch | Kind::SwitchLayer => {
                moving[0] = stmt.inputs[0];
                graph.push(stmt.kind.clone(), moving)
            }
            Kind::Depend | Kind::Like | Kind::LikeOrRows | Kind::Assume(_) => moving[0],
            linear => graph.push(linear.clone(), moving),
        };
        tangents[out as usize] = tangent;
    }
    graph.output = graph.push(Kind::MakeTuple, [primal.output, tangents[primal.output as usize]]);
    Ok(graph)
}
