//! What a launcher's variables say of this process.

use std::fmt::{self, Display};

/// Where Open MPI, MPICH and MVAPICH tell a process how many were started.
const SIZES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"];
/// This may count the helpers of another launcher that runs within Slurm, and not its ranks.
const SLURM_SIZE: &str = "SLURM_STEP_NUM_TASKS";
/// Where launchers tell a process its rank.
const RANKS: [&str; 7] =
    ["PMIX_RANK", "PMI_RANK", "PMI_ID", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE"];
/// Where they tell it only how to ask them.
const CONTACTS: [&str; 3] = ["PMI_PORT", "PMI_FD", "PMIX_NAMESPACE"];

/// The signs that this process may be one of several.
#[derive(Clone, Copy)]
pub(super) enum Launch {
    /// More than one rank.
    Counted(usize),
    /// Only MPI can tell how many there are.
    Uncounted {
        sign: &'static str,
        #[cfg_attr(not(feature = "mpi"), expect(dead_code, reason = "only MPI's answer is judged by it"))]
        may_be_alone: bool,
    },
}

impl Launch {
    pub(super) fn find() -> Option<Self> {
        let number = |name: &str| std::env::var(name).ok()?.trim().parse::<usize>().ok();
        let counted = |size: usize| (size > 1).then_some(Self::Counted(size));
        if let Some(size) = SIZES.into_iter().find_map(number) {
            // A size of one may be left over from an outer launcher.
            let later_rank = RANKS.into_iter().find(|name| number(name).is_some_and(|rank| rank > 0));
            return counted(size).or(later_rank.map(|sign| Self::Uncounted { sign, may_be_alone: false }));
        }
        let mut signs = RANKS.into_iter().chain(CONTACTS).chain(SIZES);
        let (sign, slurm_size) = (signs.find(|name| std::env::var_os(name).is_some()), number(SLURM_SIZE));
        let Some(sign) = sign else { return slurm_size.and_then(counted) };
        let may_be_alone = RANKS.contains(&sign) && number(sign) == Some(0) && slurm_size.unwrap_or(1) == 1;
        // Without MPI to ask, Slurm is believed. If it is wrong, the other ranks fail and end the job.
        let is_alone = !cfg!(feature = "mpi") && may_be_alone && slurm_size.is_some();
        (!is_alone).then_some(Self::Uncounted { sign, may_be_alone })
    }

    /// Whether MPI may be right to see so many ranks. One that cannot reach the launcher sees each process alone.
    #[cfg(feature = "mpi")]
    pub(super) fn allows(self, size: usize) -> bool {
        match self {
            Self::Counted(ranks) => size == ranks,
            Self::Uncounted { may_be_alone, .. } => size > 1 || may_be_alone,
        }
    }
}

impl Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Counted(ranks) => write!(f, "{ranks} ranks were started"),
            Self::Uncounted { sign, .. } => write!(f, "`{sign}` shows that a launcher started this process as a rank"),
        }
    }
}
