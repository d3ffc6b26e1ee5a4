//! Finds the initialisers that are no parameters, because they set a shape or are running statistics.

use crate::graph::{Graph, Slot, Step};

/// How PyTorch and Keras name statistics, which an exporter may hand to plain arithmetic.
const STATISTICS: [&str; 4] = ["running_mean", "running_var", "moving_mean", "moving_variance"];

pub fn is_named_as_statistic(name: &str) -> bool {
    name.rsplit(['.', '/']).next().is_some_and(|last| STATISTICS.contains(&last))
}

/// For each slot, whether it is needed for an input that an operator wants constant.
///
/// An input that also depends on the model's data does not count: a length that a network predicts sets a shape, and
/// that network is trained all the same.
pub fn constant_slots(graph: &Graph, slots: usize) -> Vec<bool> {
    let (mut from_data, mut constant) = (vec![false; slots], vec![false; slots]);
    follow_data(graph, &mut from_data);
    follow_constants(graph, &from_data, &mut constant);
    constant
}

/// The values whose elements a step reads.
fn sources(step: &Step) -> impl Iterator<Item = Slot> {
    let read = step.inputs.iter().enumerate().filter(|(position, _)| !step.operator.measures.contains(position));
    read.filter_map(|(_, slot)| *slot).chain(step.captures())
}

fn follow_data(graph: &Graph, from_data: &mut [bool]) {
    graph.inputs.iter().for_each(|&slot| from_data[slot] = true);
    for step in &graph.steps {
        step.graphs().for_each(|inner| follow_data(inner, from_data));
        let depends = sources(step).any(|slot| from_data[slot]);
        step.writes().for_each(|slot| from_data[slot] = depends);
    }
}

fn follow_constants(graph: &Graph, from_data: &[bool], constant: &mut [bool]) {
    for step in graph.steps.iter().rev() {
        step.graphs().for_each(|inner| follow_constants(inner, from_data, constant));
        let declared = step.operator.constants.iter().filter_map(|&position| *step.inputs.get(position)?);
        declared.filter(|&slot| !from_data[slot]).for_each(|slot| constant[slot] = true);
        if step.writes().any(|slot| constant[slot]) {
            sources(step).for_each(|slot| constant[slot] = true);
        }
    }
}
