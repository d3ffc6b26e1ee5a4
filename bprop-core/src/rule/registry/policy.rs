//! The settings of the process: the blacklist, opt-outs and Python bprops.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::{LazyLock, Mutex};

use super::{BpropHandle, declaration};
use crate::Result;
use crate::scope::invalidate_plans;
use crate::util::lock;

const OPT_OUT_VARIABLES: [&str; 2] = ["BPROP_USE_PY_BPROP", "MS_DEV_USE_PY_BPROP"];

/// Primitives whose gradients are not plain dense arithmetic. Their native rules run only when allowed.
#[rustfmt::skip]
const BLACKLIST: [&str; 40] = [
    "AffineGrid", "AllGather", "AllReduce", "AvgPoolV1", "COOTensorGetDenseShape", "COOTensorGetIndices",
    "COOTensorGetValues", "CSRDiv", "CSRMV", "CSRMul", "CSRReduceSum", "CSRSparseMatrixToDense",
    "CSRTensorGetDenseShape", "CSRTensorGetIndices", "CSRTensorGetIndptr", "CSRTensorGetValues", "CholeskySolve",
    "CumulativeLogsumexp", "DenseToCSRSparseMatrix", "Depend", "Eigh", "EmbeddingLookup", "Expand", "Load",
    "MatrixSolve", "ParallelResizeBilinear", "RaggedTensorToSparse", "ScatterAddWithAxis", "SparseAdd",
    "SparseDenseCwiseDiv", "SparseDenseCwiseMul", "SparseGatherV2", "SparseReorder",
    "SparseSegmentMeanWithNumSegments", "SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments", "SparseSegmentSum",
    "SparseSegmentSumWithNumSegments", "UpdateState", "_MirrorOperator",
];

#[derive(Default)]
struct Policy {
    /// Each opted-out name, with the setting that did it.
    opted_out: BTreeMap<String, &'static str>,
    allowed: BTreeSet<String>,
    python: BTreeMap<String, BpropHandle>,
}

static POLICY: LazyLock<Mutex<Policy>> = LazyLock::new(|| {
    let mut policy = Policy::default();
    for variable in OPT_OUT_VARIABLES {
        let names = std::env::var_os(variable).unwrap_or_default();
        for name in names.to_string_lossy().split(',').map(str::trim).filter(|name| !name.is_empty()) {
            policy.opted_out.entry(name.into()).or_insert_with(|| {
                if let Err(unknown) = declaration(name) {
                    _ = writeln!(std::io::stderr(), "bprop: warning: {variable}: {unknown}");
                }
                variable
            });
        }
    }
    Mutex::new(policy)
});

fn change(name: &str, edit: impl FnOnce(&mut Policy, String)) -> Result<()> {
    declaration(name)?;
    edit(&mut lock(&POLICY), name.into());
    invalidate_plans();
    Ok(())
}

/// Lifts a primitive off the blacklist for the whole process, so that its native rule runs. Opting out beats this.
pub fn allow(name: &str) -> Result<()> {
    change(name, |policy, name| _ = policy.allowed.insert(name))
}

/// Opts a primitive out of its native rule for the whole process, as `BPROP_USE_PY_BPROP` does.
pub fn deny(name: &str) -> Result<()> {
    change(name, |policy, name| _ = policy.opted_out.entry(name).or_insert("`deny`"))
}

/// Fills the slot of a primitive's Python bprop, which runs when its native rule does not.
pub fn register_python_bprop(handle: BpropHandle) -> Result<()> {
    change(handle.clone().name(), |policy, name| drop(policy.python.insert(name, handle)))
}

/// Empties the slot of a primitive's Python bprop.
pub fn remove_python_bprop(name: &str) -> Result<()> {
    change(name, |policy, name| drop(policy.python.remove(&name)))
}

/// Whether the native rule of this name may run: it is not opted out, and not blacklisted unless allowed.
pub fn can_expand(name: &str) -> bool {
    standing(name).may_expand()
}

/// What the policy says of a name.
#[derive(Clone, Copy)]
pub(super) enum Standing {
    Ordinary,
    Allowed,
    Blacklisted,
    OptedOut { by: &'static str },
}

impl Standing {
    pub(super) fn may_expand(self) -> bool {
        matches!(self, Self::Ordinary | Self::Allowed)
    }
}

pub(super) fn standing(name: &str) -> Standing {
    let policy = lock(&POLICY);
    match policy.opted_out.get(name) {
        Some(by) => Standing::OptedOut { by },
        None if !BLACKLIST.contains(&name) => Standing::Ordinary,
        None if policy.allowed.contains(name) => Standing::Allowed,
        None => Standing::Blacklisted,
    }
}

pub(super) fn python_bprop(name: &str) -> Option<BpropHandle> {
    lock(&POLICY).python.get(name).cloned()
}
