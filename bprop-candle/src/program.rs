//! Traced functions, one for each signature, and their pullbacks.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use bprop::__bindings::{Exported, Scope, stamp_of};
use bprop::{Abstract, Result, Tensor, vjp};

const MOST_SIGNATURES: usize = 1024;

pub struct Program {
    pub function: Exported,
    /// By the positions of the inputs that need gradients.
    pullbacks: Cache<Vec<usize>>,
}

pub struct Cache<K>(Mutex<HashMap<K, Arc<Program>>>);

/// The programs of one function, by the settings and the inputs.
pub type Programs = Cache<(u64, Vec<Abstract>)>;

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash> Cache<K> {
    fn get_or_trace(&self, key: K, trace: impl FnOnce() -> Result<Exported>) -> Result<Arc<Program>> {
        let programs = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = programs().get(&key) {
            return Ok(known.clone());
        }
        let program = Arc::new(Program { function: trace()?, pullbacks: Cache::default() });
        let mut programs = programs();
        if let Some(any) = programs.keys().next().filter(|_| programs.len() >= MOST_SIGNATURES).cloned() {
            programs.remove(&any);
        }
        programs.insert(key, program.clone());
        Ok(program)
    }
}

impl Programs {
    pub fn traced(&self, f: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>, inputs: Vec<Abstract>) -> Result<Arc<Program>> {
        self.get_or_trace((stamp_of(&Scope::current()), inputs.clone()), || Exported::new(f, inputs))
    }
}

impl Program {
    /// The positions of the outputs that have derivatives.
    pub fn floats(&self) -> Vec<usize> {
        let outputs = self.function.outputs();
        (0..outputs.len()).filter(|&at| outputs[at].dtype().is_float()).collect()
    }

    /// From the inputs and a dout for each float output to the gradients of the inputs at `needs`.
    pub fn pullback(&self, needs: &[usize]) -> Result<Arc<Self>> {
        let (function, floats) = (&self.function, self.floats());
        let pull = |all: &[Tensor]| {
            let (inputs, douts) = all.split_at(function.inputs().len());
            let varying = |variables: &Vec<Tensor>| {
                let mut inputs = inputs.to_vec();
                needs.iter().zip(variables).for_each(|(&at, variable)| inputs[at] = variable.clone());
                function.call(&inputs).map(|outputs| pick(&outputs, &floats))
            };
            vjp(varying, &pick(inputs, needs))?.1.apply_once(&douts.to_vec())
        };
        let takes = || [function.inputs(), &pick(function.outputs(), &floats)].concat();
        self.pullbacks.get_or_trace(needs.to_vec(), || function.scope().enter(|| Exported::new(pull, takes())))
    }
}

/// The items at some positions.
pub fn pick<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&at| items[at].clone()).collect()
}
