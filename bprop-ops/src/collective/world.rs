//! The group of all ranks.

use std::sync::LazyLock;

use super::{link, turn};
use crate::prelude::*;

/// Where Open MPI, MPICH, MVAPICH and Slurm tell a process how many were started.
const SIZE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The default of every `group` attribute.
pub(super) const WORLD: &str = "world";
/// MindSpore's names for the same group.
const ALIASES: [&str; 3] = ["hccl_world_group", "mccl_world_group", "nccl_world_group"];

/// The processes that `mpirun` started together, or this one alone.
///
/// ```
/// # use bprop_ops::World;
/// let world = World::join()?;
/// let my_rows = (0..100).filter(|row| row % world.size() == world.rank());
/// # assert_eq!(my_rows.count(), 100);
/// # Ok::<(), bprop_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct World {
    pub(super) rank: usize,
    pub(super) size: usize,
}

/// What a rank has sent to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The MPI collectives that carried data. The check of 32 bytes that precedes a call or a bucket is not counted.
    pub messages: u64,
    /// The size of this rank's data in those.
    pub bytes: u64,
}

/// The number of ranks, according to the launcher.
pub(super) fn launched() -> usize {
    SIZE_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).unwrap_or(1)
}

impl World {
    /// This process's place among the ranks. MPI starts with the first call or collective, and ends with the process.
    ///
    /// It is an error if several ranks were started and the `mpi` feature is off.
    pub fn join() -> Result<Self> {
        static JOINED: LazyLock<Result<World>> = LazyLock::new(|| match launched() {
            0 | 1 => Ok(World { rank: 0, size: 1 }),
            ranks => link::open(ranks),
        });
        JOINED.clone()
    }

    pub(super) fn named(group: &str) -> Result<Self> {
        ensure!(group == WORLD || ALIASES.contains(&group), Value, "there is no group {group:?}, only {WORLD:?}");
        Self::join()
    }

    /// The number of this process, from 0.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn size(self) -> usize {
        self.size
    }

    /// What this process has sent since it started: nothing, if it is alone.
    pub fn traffic(self) -> Traffic {
        turn::traffic()
    }
}
