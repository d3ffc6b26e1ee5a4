//! The group of all ranks.

use std::sync::LazyLock;

use super::launch::Launch;
use super::{link, turn};
use crate::prelude::*;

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

impl World {
    pub(super) const ALONE: Self = Self { rank: 0, size: 1 };

    /// This process's place among the ranks. MPI starts with the first call or collective, and ends with the process.
    ///
    /// It is an error if a launcher may have started several ranks, and the `mpi` feature is off or MPI cannot see
    /// them.
    pub fn join() -> Result<Self> {
        static JOINED: LazyLock<Result<World>> = LazyLock::new(|| link::open(Launch::find()));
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
