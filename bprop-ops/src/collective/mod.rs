//! Communication among the processes, or ranks, that `mpirun` starts.

mod broadcast;
#[cfg(feature = "mpi")]
mod exit;
mod gather;
mod launch;
#[cfg(feature = "mpi")]
mod link;
#[cfg(feature = "mpi")]
mod main_thread;
mod mirror;
mod reduce;
mod rows;
mod turn;
mod world;

pub use broadcast::*;
pub use gather::*;
pub use mirror::*;
pub use reduce::*;
pub use rows::*;
pub use world::*;

/// Without the `mpi` feature, there is no way to reach another rank.
#[cfg(not(feature = "mpi"))]
mod link {
    use super::launch::Launch;
    use super::turn::Movement;
    use crate::prelude::*;

    const ADVICE: &str = "this program was built without bprop's `mpi` feature; build it with `--features bprop/mpi`";

    pub(super) fn open(launch: Option<Launch>) -> Result<World> {
        launch.map_or(Ok(World::ALONE), |launch| Err(error!(General, "{launch}, but {ADVICE}")))
    }

    pub(super) fn transfer<T: Element>(movement: Movement<'_>, _: &[T], _: &mut [T]) -> Result<()> {
        Err(error!(General, "cannot do {movement:?}: {ADVICE}"))
    }
}
