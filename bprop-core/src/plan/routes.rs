//! Finds out whether a kernel only moves elements about, as a concatenation or a pad does. Then it need not run.
//!
//! A linear map is known by what it does to a few inputs, so the kernel declares nothing more than that it is linear.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Call, Facts, Statement};
use crate::DType;
use crate::primitive::Bound;
use crate::util::CollectCold;
use crate::value::{Array, Layout, Stretch, reserved};

/// The most inputs that `f32` can number.
const MOST_ELEMENTS: usize = 1 << 24;

pub(super) struct Routes {
    /// The positions of the inputs that are the sources.
    pub(super) moved: Vec<usize>,
    pub(super) outputs: Vec<Arc<[Stretch]>>,
}

/// The routes of each call.
#[derive(Default)]
pub(super) struct Router(FxHashMap<Probe, Option<Arc<Routes>>>);

/// A call's id, and the addresses of its constants.
type Probe = (u64, Vec<Option<usize>>);

impl Router {
    /// Nothing if an output has more than `most_stretches`.
    pub(super) fn routes(
        &mut self,
        facts: &dyn Facts,
        statement: &Statement,
        most_stretches: usize,
    ) -> Option<Arc<Routes>> {
        let (call, constants) =
            (&statement.call, Vec::from_iter(statement.inputs.iter().map(|&reg| facts.constant_in(reg))));
        let covers = |set: &[usize]| (0..constants.len()).all(|at| set.contains(&at) || constants[at].is_some());
        let moved = call.op.as_ref().linear_sets().find(|set| covers(set))?.to_vec();
        let key = (
            call.id,
            (0..constants.len())
                .map(|at| constants[at].filter(|_| !moved.contains(&at)).map(Array::address))
                .collect_cold(),
        );
        self.0.entry(key).or_insert_with(|| probed(call, &constants, moved, most_stretches).map(Arc::new)).clone()
    }
}

fn probed(call: &Call, constants: &[Option<&Array>], moved: Vec<usize>, most_stretches: usize) -> Option<Routes> {
    let dtype = call.outputs.first()?.dtype;
    let mut metas = moved.iter().map(|&at| &call.inputs[at]).chain(&call.outputs);
    // The elements of all the sources are numbered through, and these are where each source ends.
    let ends: Vec<usize> =
        moved.iter().scan(0, |end, &at| Some((*end += call.inputs[at].size(), *end).1)).collect_cold();
    let is_plain = matches!(call.bound, Bound::Kernel(_)) && !call.declaration.effects && call.adds.is_none();
    let fits = dtype != DType::Bool
        && !dtype.is_storage()
        && metas.all(|meta| meta.layout == Layout::Dense && meta.dtype == dtype && meta.size() <= MOST_ELEMENTS);
    (is_plain && fits && *ends.last()? <= MOST_ELEMENTS).then_some(())?;
    let start = |source: usize| source.checked_sub(1).map_or(0, |before| ends[before]);
    let run = |element: fn(usize, usize) -> f64, phase: usize| {
        let mut inputs: Vec<_> = constants.iter().map(|one| one.cloned()).collect_cold();
        for (source, &at) in moved.iter().enumerate() {
            let (shape, all) =
                (call.inputs[at].shape.clone(), (start(source)..ends[source]).map(|at| element(at, phase)));
            let mut numbers = reserved(shape.size()).ok()?;
            numbers.extend(all);
            inputs[at] = Array::from_numbers(dtype, &shape, &numbers).ok();
        }
        let outputs = call.compute(&inputs.iter().map(Option::as_ref).collect_cold::<Option<Vec<_>>>()?).ok()?;
        outputs.iter().map(|output| output.to_vec_of::<f64>().ok()).collect_cold::<Option<Vec<_>>>()
    };
    let stretches = |numbers: &Vec<f64>| {
        let (mut found, mut expected) = (Vec::<Stretch>::new(), None);
        for (at, &number) in numbers.iter().enumerate() {
            if found.last().is_none() || expected != Some(number) {
                let position = (number as usize).checked_sub(1);
                let source = position.map(|position| ends.partition_point(|&end| end <= position));
                (found.len() < most_stretches && source != Some(ends.len())).then_some(())?;
                found.push(Stretch {
                    end: at,
                    from: source.zip(position).map(|(source, position)| (source, position - start(source))),
                });
            }
            let last = found.last_mut()?;
            last.end += 1;
            expected =
                last.from.map_or(Some(0.0), |(source, _)| ((number as usize) < ends[source]).then_some(number + 1.0));
        }
        Some(Arc::from(found))
    };
    let outputs =
        run(|at, _| at as f64 + 1.0, 0)?.iter().map(stretches).collect_cold::<Option<Vec<Arc<[Stretch]>>>>()?;
    // Unrelated numbers show a sum or a factor, and infinities a product with zero.
    let element =
        |at: usize, phase| if at % 2 == phase { f64::INFINITY } else { (1 + (crate::util::hash_of(at) >> 42)) as f64 };
    let is_as_found = |phase: usize, numbers: &[f64], stretches: &[Stretch]| {
        let starts = std::iter::once(0).chain(stretches.iter().map(|stretch| stretch.end));
        starts.zip(stretches).all(|(own, Stretch { end, from })| {
            let expected =
                |step: usize| from.map_or(0.0, |(source, first)| element(start(source) + first + step, phase));
            numbers[own..*end].iter().enumerate().all(|(step, &number)| number == expected(step))
        })
    };
    let holds = |&phase: &usize| {
        run(element, phase).is_some_and(|all| all.iter().zip(&outputs).all(|(a, b)| is_as_found(phase, a, b)))
    };
    if dtype.is_float() { &[0, 1][..] } else { &[2] }.iter().all(holds).then_some(Routes { moved, outputs })
}
