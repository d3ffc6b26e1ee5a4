//! Leaves out the round trip through a storage dtype between calls that may fuse.
//!
//! So a chain on complex numbers works on their parts throughout, and one on 16-bit floats stays wide. A kernel ends
//! that: what is needed beyond one is kept as it is stored, and taken apart again there.

use smallvec::smallvec;
use std::sync::Arc;

use super::Lowering;
use crate::plan::schedule::can_wait;
use crate::plan::{Call, Origin, Regs};
use crate::primitive::Packing;

impl Lowering {
    pub(super) fn emit_unless_unpacked(&mut self, call: &Arc<Call>, inputs: Regs, origin: Origin) -> Regs {
        let (body, before) = (self.emitter.body, self.statements.len());
        match call.packing {
            None => {
                let outputs = self.emit_unless_absent(call, inputs, origin);
                if !self.unpacked.is_empty() && self.statements.len() > before && !can_wait(call) {
                    self.unpacked.clear();
                }
                outputs
            }
            Some(Packing::Packs) => {
                let outputs = self.emit_unless_absent(call, inputs.clone(), origin);
                for (at, &input) in inputs.iter().enumerate() {
                    if call.inputs[at].shape == call.outputs[0].shape {
                        self.unpacked.insert((body, outputs[0], at), input);
                    }
                }
                outputs
            }
            Some(Packing::Unpacks(at)) => {
                let key = (body, inputs[0], at);
                let known = self.unpacked.get(&key).copied().unwrap_or_else(|| {
                    let shares = std::mem::replace(&mut self.emitter.shares, false);
                    let part = self.emit_unless_absent(call, inputs, origin)[0];
                    self.emitter.shares = shares;
                    part
                });
                self.unpacked.insert(key, known);
                smallvec![known]
            }
        }
    }
}
