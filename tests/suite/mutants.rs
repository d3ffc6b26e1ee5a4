//! Breaks the expansions of the built-in rules. The checker must catch the mutants that a reference case catches.

use std::collections::{BTreeMap, HashMap};

use bprop::__bindings::without_overrides;
use bprop::inspect::{Expansion, RuleQuery, Variable};
use bprop::prelude::*;
use bprop::{Argument, BpropHandle, DynPrimitive, declaration, with_override};
use serde_json::Value;

use crate::json_attribute::attribute;
use crate::support::{on_two_threads, values};

/// A reference case that is one call.
struct Case {
    primitive: DynPrimitive,
    json: Value,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn numbers(tensor: &Value) -> Vec<f64> {
    let number = |item: &Value| item.as_f64().or(item.as_bool().map(f64::from)).or_else(|| item.as_str()?.parse().ok());
    items(&tensor["data"]).iter().map(|item| number(item).unwrap_or(f64::NAN)).collect()
}

fn tensor(json: &Value) -> Tensor {
    let shape: Vec<usize> = serde_json::from_value(json["shape"].clone()).unwrap();
    Tensor::from_vec(shape, numbers(json)).cast(DType::from_value(&attribute(&json["dtype"])).unwrap())
}

impl Case {
    fn of(line: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(line).unwrap();
        let ([node], [_, ..]) = (items(&json["nodes"]), items(&json["expect"]["grads"])) else { return None };
        let attributes =
            node["attrs"].as_object().into_iter().flatten().map(|(name, value)| (&**name, attribute(value)));
        let primitive = DynPrimitive::new(node["op"].as_str()?, &attributes.collect::<Vec<_>>()).ok()?;
        (json["outputs"] == node["outs"] && json["douts"].is_array()).then_some(Self { primitive, json })
    }

    /// Whether the rule in force gives the expected gradients.
    fn passes(&self) -> bool {
        let json = &self.json;
        let call = |varied: &Vec<Tensor>| {
            let input = |name: &Value| match items(&json["wrt"]).iter().position(|other| other == name) {
                Some(at) => varied[at].clone(),
                None => tensor(&json["inputs"][name.as_str().unwrap()]),
            };
            let argument = |argument: &Value| match argument {
                Value::String(_) => Argument::One(input(argument)),
                Value::Array(names) => Argument::Tuple(names.iter().map(input).collect()),
                Value::Null => Argument::None,
                constant => Argument::Constant(attribute(constant)),
            };
            Ok(Vec::from(
                self.primitive
                    .call::<Tensor>(&items(&json["nodes"][0]["args"]).iter().map(argument).collect::<Vec<_>>())?,
            ))
        };
        let varied = items(&json["wrt"]).iter().map(|name| tensor(&json["inputs"][name.as_str().unwrap()])).collect();
        let gradients = vjp(call, &varied).and_then(|(outputs, pullback)| {
            let dout =
                |(dout, output): (&Value, &Tensor)| if dout.is_null() { output.zeros_like() } else { tensor(dout) };
            pullback.apply_once(&items(&json["douts"]).iter().zip(&outputs).map(dout).collect())
        });
        let agrees = |(found, expected): (&Tensor, &Value)| {
            let default = if expected["dtype"] == "f32" { [2e-4, 2e-5] } else { [1e-7, 1e-9] };
            let [relative, absolute]: [f64; 2] =
                serde_json::from_value(json["expect"]["tolerance"].clone()).unwrap_or(default);
            let close = |(a, b): (f64, f64)| {
                a == b || b.is_nan() || (a - b).abs() <= absolute.max(relative * a.abs().max(b.abs()))
            };
            values(found).into_iter().zip(numbers(expected)).all(close)
        };
        gradients.is_ok_and(|found| found.iter().zip(items(&json["expect"]["grads"])).all(agrees))
    }
}

/// A place in a rule that is the same for any shapes: some call of a primitive, or a gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Site {
    Call(&'static str, usize),
    Gradient(usize),
}

#[derive(Clone, Copy, Debug)]
enum Mutation {
    Nothing,
    Times(Site, f64),
    /// A sum loses its second term, and anything else becomes zero.
    Drop(Site),
    Swap(usize, usize),
}

fn expansion(name: &'static str, ib: &Builder) -> Result<Expansion> {
    let (declared, metas) =
        (declaration(name)?, |nodes: &[Node]| nodes.iter().map(Node::meta).collect::<Result<Vec<_>>>());
    let inputs = (0..declared.inputs().len()).map(|at| metas(ib.input(at).as_slice()).map(Argument::<Abstract>::Tuple));
    let mut query = RuleQuery::new(name)?.inputs(inputs.collect::<Result<Vec<_>>>()?).outputs(metas(ib.outs())?);
    for attribute in declared.attributes() {
        query = query.attribute(attribute.name(), ib.attribute(attribute.name())?);
    }
    without_overrides(|| query.expand())
}

/// Makes the calls of the native rule again, with one mistake, and tells `visit` of each place.
fn mutant(name: &'static str, mutation: Mutation, visit: impl Fn(Site) + Send + Sync + 'static) -> BpropHandle {
    let broken = move |site: Site, value: Node, first: Option<Node>| {
        if !value.meta().is_ok_and(|meta| meta.dtype().is_float() && meta.sparse_format().is_none()) {
            return value;
        }
        visit(site);
        match mutation {
            Mutation::Times(at, factor) if at == site => without_overrides(|| value * factor),
            Mutation::Drop(at) if at == site => {
                first.filter(|first| first.shape() == value.shape()).unwrap_or(value.zeros_like())
            }
            _ => value,
        }
    };
    BpropHandle::new(name, move |ib| {
        let (expansion, mut counts) = (expansion(name, ib)?, HashMap::<&str, usize>::new());
        let douts =
            expansion.douts().iter().zip(ib.douts()).filter_map(|(variable, node)| Some((variable.as_ref()?, node)));
        let given =
            expansion.inputs().iter().zip(ib.inputs()).chain(expansion.outs().iter().zip(ib.outs())).chain(douts);
        let mut nodes: HashMap<usize, Node> = given.map(|(variable, &node)| (variable.id(), node)).collect();
        let node = |nodes: &HashMap<usize, Node>, variable: &Variable| {
            variable.constant().map_or_else(|| nodes[&variable.id()], Node::constant)
        };
        for operation in expansion.operations() {
            let (declared, count) = (operation.declaration(), operation.outputs().len());
            let attributes =
                declared.attributes().iter().filter_map(|one| Some((one.name(), operation.attribute(one.name())?)));
            let primitive = DynPrimitive::new(declared.name(), &attributes.collect::<Vec<_>>())?.with_outputs(count);
            let members =
                |argument: &Argument<Variable>| argument.as_slice().iter().map(|one| node(&nodes, one)).collect();
            let arguments: Vec<Argument<Node>> =
                operation.arguments().iter().map(members).map(Argument::Tuple).collect();
            let term = ["Add", "Sub"].contains(&declared.name()).then(|| arguments[0].as_slice()[0]);
            for (variable, &output) in operation.outputs().iter().zip(primitive.call::<Node>(&arguments)?.iter()) {
                let occurrence = counts.entry(declared.name()).or_default();
                nodes.insert(variable.id(), broken(Site::Call(declared.name(), *occurrence), output, term));
                *occurrence += 1;
            }
        }
        let gradient = |(at, (gradient, input)): (usize, (&Option<Variable>, &Node))| {
            gradient
                .as_ref()
                .map_or(input.out_zeros(), |gradient| broken(Site::Gradient(at), node(&nodes, gradient), None))
        };
        let mut gradients: Vec<Node> =
            expansion.gradients().iter().zip(ib.inputs()).enumerate().map(gradient).collect();
        if let Mutation::Swap(a, b) = mutation
            && b < gradients.len()
            && gradients[a].meta().ok() == gradients[b].meta().ok()
        {
            gradients.swap(a, b);
        }
        let mut gradients = gradients.into_iter();
        let of_input = |at: usize| Argument::Tuple(gradients.by_ref().take(ib.input(at).as_slice().len()).collect());
        Ok((0..declaration(name)?.inputs().len()).map(of_input).collect())
    })
}

/// For each mutant of a primitive that fails a reference case, its description if the checker misses it.
fn trial(name: &'static str, cases: &[Case], seed: u64) -> Vec<Option<String>> {
    let sites = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = sites.clone();
    let intact = mutant(name, Mutation::Nothing, move |site| seen.lock().unwrap().push(site));
    let cases: Vec<&Case> = cases.iter().filter(|case| with_override(&intact, || case.passes())).collect();
    let (sites, mut random) = (sites.lock().unwrap().clone(), fastrand::Rng::with_seed(seed));
    if cases.is_empty() || sites.is_empty() {
        return Vec::new();
    }
    let sums: Vec<Site> = sites.iter().copied().filter(|site| matches!(site, Site::Call("Add" | "Sub", _))).collect();
    let mut pick = |sites: &[Site]| sites[random.usize(..sites.len())];
    let (flip, scale, term) = (pick(&sites), pick(&sites), pick(if sums.is_empty() { &sites } else { &sums }));
    let swapped = random.usize(..2);
    let mutations = [
        Mutation::Times(flip, -1.0),
        Mutation::Times(scale, 1.001),
        Mutation::Drop(term),
        Mutation::Swap(0, 1),
        Mutation::Swap(swapped, 2),
    ];
    let verdict = |mutation: Mutation| {
        with_override(&mutant(name, mutation, drop), || {
            let is_caught =
                || declaration(name).unwrap().check(2).is_err_and(|error| error.to_string().contains("the rule gives"));
            (!cases.iter().all(|case| case.passes())).then(|| (!is_caught()).then(|| format!("{name}: {mutation:?}")))
        })
    };
    mutations.into_iter().filter_map(verdict).collect()
}

#[test]
fn the_checker_catches_nearly_every_mutant_that_a_reference_case_does() {
    let mut cases = BTreeMap::<&'static str, Vec<Case>>::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        for case in std::fs::read_to_string(file.unwrap().path()).unwrap().lines().filter_map(Case::of) {
            cases.entry(case.primitive.declaration().name()).or_default().push(case);
        }
    }
    let seed: u64 = std::env::var("MUTATION_SEED").map_or(0, |seed| seed.parse().unwrap());
    let all: Vec<_> = cases.iter().zip(seed << 16..).collect();
    let verdicts: Vec<Option<String>> =
        on_two_threads(&all, |((name, cases), seed)| trial(name, cases, *seed)).concat();
    let missed: Vec<&String> = verdicts.iter().flatten().collect();
    println!("{} of {} mutants missed: {missed:#?}", missed.len(), verdicts.len());
    assert!(verdicts.len() > 600 && 100 * missed.len() <= verdicts.len());
}
