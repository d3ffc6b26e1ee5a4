//! Follows the symbolic zeros that only the data decide on, such as the gradient from an arm that is not taken.
//!
//! Such a value has a bool beside it, which says whether it is present. A linear call hands that on, and may compute
//! NaN for what is absent. Before any other use, that is replaced by zeros.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::Lowering;
use crate::plan::{Call, Facts, Origin, Reg, Regs};
use crate::primitive::{Binding, Bound, TileLoop, tile_loop};
use crate::util::CollectCold;
use crate::value::{Array, Layout};
use crate::{Abstract, DType, Storable};

#[derive(Clone, Copy)]
pub(super) struct Presence {
    pub(super) flag: Reg,
    /// Whether the value holds zeros when it is absent.
    pub(super) is_clean: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Helper {
    Either,
    Clean(Abstract),
    Reveal(Abstract),
}

pub(super) struct Absence {
    /// The call on whose behalf the helpers are made.
    model: Arc<Call>,
    values: FxHashMap<Reg, Presence>,
    helpers: FxHashMap<Helper, Arc<Call>>,
}

impl Absence {
    pub(super) fn new(model: &Arc<Call>) -> Self {
        Self { model: model.clone(), values: FxHashMap::default(), helpers: FxHashMap::default() }
    }
}

pub(super) fn flag_meta() -> Abstract {
    Abstract::new(DType::Bool, [])
}

impl Helper {
    /// Its first input is a flag, and its second is like its result.
    fn call(&self, model: &Call) -> Arc<Call> {
        let (meta, bound, label) = match self {
            Self::Either => (flag_meta(), Bound::Map(tile_loop(|(a, b): (bool, bool)| a | b).into()), "Either"),
            Self::Clean(meta) => {
                fn clean<T: Storable>() -> Box<dyn TileLoop> {
                    tile_loop(|(is_present, bits): (bool, T)| if is_present { bits } else { T::default() })
                }
                let tiles = match meta.dtype {
                    DType::F16 | DType::BF16 => clean::<half::bf16>(),
                    DType::F32 => clean::<i32>(),
                    DType::F64 => clean::<i64>(),
                    DType::C64 => clean::<num_complex::Complex32>(),
                    DType::C128 => clean::<num_complex::Complex64>(),
                    DType::I32 | DType::I64 | DType::Bool | DType::U8 | DType::I8 => {
                        unreachable!("{meta} is no gradient")
                    }
                };
                (meta.clone(), Bound::Map(tiles.into()), "IfPresent")
            }
            Self::Reveal(meta) => {
                let zeros = Array::symbolic_zeros(meta.clone());
                let run = move |inputs: &[&Array]| {
                    Ok(smallvec![if inputs[0].as_slice() == Some(&[true]) { inputs[1] } else { &zeros }.clone()])
                };
                (meta.clone(), Bound::View(Box::new(run), Vec::new()), "IfPresent")
            }
        };
        Arc::new(model.auxiliary(smallvec![flag_meta(), meta.clone()], Binding::new(meta, bound).labelled(label)))
    }
}

impl Lowering {
    pub(super) fn presence(&self, reg: Reg) -> Option<Presence> {
        self.absence.as_ref()?.values.get(&reg).copied()
    }

    pub(super) fn set_presence(&mut self, reg: Reg, presence: Presence) {
        // A constant is shared by all who use it.
        if self.meta(reg).dtype.has_gradient() && self.emitter.constant_in(reg).is_none() {
            self.absence.iter_mut().for_each(|absence| _ = absence.values.insert(reg, presence));
        }
    }

    pub(super) fn meta(&self, reg: Reg) -> &Abstract {
        self.emitter.meta(reg).expect("a block holds only tensors")
    }

    pub(super) fn may_be_absent(&self, reg: Reg) -> bool {
        self.presence(reg).is_some() || self.emitter.is_zero(reg) && self.meta(reg).dtype.has_gradient()
    }

    /// The register that says whether a value is present.
    pub(super) fn flag(&mut self, reg: Reg) -> Reg {
        let known = Array::scalar(!self.emitter.is_zero(reg));
        self.presence(reg).map_or_else(|| self.emitter.constant(known), |presence| presence.flag)
    }

    fn help(&mut self, helper: Helper, flag: Reg, value: Reg) -> Reg {
        let Absence { model, helpers, .. } = self.absence.as_mut().expect("only a flow makes a value absent");
        let call = helpers.entry(helper).or_insert_with_key(|helper| helper.call(model)).clone();
        self.emit(&call, [flag, value][..].into(), Origin::default())[0]
    }

    /// The value, with ordinary zeros where it is absent.
    pub(super) fn cleaned(&mut self, reg: Reg) -> Reg {
        let meta = self.meta(reg).clone();
        match self.presence(reg) {
            Some(Presence { flag, is_clean: false }) if meta.layout == Layout::Dense => {
                let clean = self.help(Helper::Clean(meta), flag, reg);
                self.set_presence(clean, Presence { flag, is_clean: true });
                clean
            }
            _ => reg,
        }
    }

    /// The value, or a symbolic zero if it is absent.
    pub(super) fn revealed(&mut self, reg: Reg) -> Reg {
        self.presence(reg).map_or(reg, |presence| self.help(Helper::Reveal(self.meta(reg).clone()), presence.flag, reg))
    }

    pub(super) fn emit_unless_absent(&mut self, call: &Arc<Call>, mut inputs: Regs, origin: Origin) -> Regs {
        let is_decided = call.shortcut(|position| self.emitter.is_zero(inputs[position])).is_some();
        if is_decided || inputs.iter().all(|&reg| self.presence(reg).is_none()) {
            return self.emit(call, inputs, origin);
        }
        let can_vanish = |set: &[usize]| !set.is_empty() && set.iter().all(|&at| self.may_be_absent(inputs[at]));
        let set = call.op.as_ref().linear_sets().find(|set| can_vanish(set) && !call.declaration.effects);
        let set = set.unwrap_or_default();
        let mut flags: Vec<Reg> = set.iter().filter_map(|&at| Some(self.presence(inputs[at])?.flag)).collect_cold();
        flags.sort_unstable();
        flags.dedup();
        // Other layouts cannot be cleaned afterwards.
        let is_dense = call.outputs.iter().all(|meta| meta.layout == Layout::Dense);
        for at in (0..inputs.len()).filter(|at| flags.len() > 1 || !set.contains(at) || !is_dense) {
            inputs[at] = self.cleaned(inputs[at]);
        }
        let stays_zero = |(at, &reg): (usize, &Reg)| match set.contains(&at) {
            true => self.presence(reg).is_none_or(|presence| presence.is_clean),
            false => !self.meta(reg).dtype.has_gradient(),
        };
        let is_clean = inputs.iter().enumerate().all(stays_zero);
        let flag = flags.into_iter().reduce(|a, b| self.help(Helper::Either, a, b));
        let outputs = self.emit(call, inputs, origin);
        if let Some(flag) = flag {
            outputs.iter().for_each(|&reg| self.set_presence(reg, Presence { flag, is_clean }));
        }
        outputs
    }
}
