//! The calls into MPI: its start and its collectives.

use std::hash::{DefaultHasher, Hash, Hasher};

use mpi::Count;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::{is_finalized, is_initialized};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

use super::launch::Launch;
use super::main_thread;
use super::turn::Movement;
use crate::prelude::*;

pub(super) fn open(launch: Option<Launch>) -> Result<World> {
    if launch.is_none() && (!is_initialized() || is_finalized()) {
        return Ok(World::ALONE);
    }
    main_thread::start()?;
    ensure!(!is_finalized(), General, "MPI has been finalised");
    main_thread::require_access()?;
    let all = SimpleCommunicator::world();
    let world = World { rank: all.rank() as usize, size: all.size() as usize };
    if let Some(launch) = launch {
        let advice = "start the program with the `mpirun` of the library that it links";
        ensure!(launch.allows(world.size), General, "{launch}, but MPI sees {}; {advice}", world.size);
    }
    if main_thread::is_started() {
        super::exit::watch_exit();
    }
    share_cores(world)?;
    Ok(world)
}

/// Divides the default number of threads among the ranks that may run on the same cores.
fn share_cores(world: World) -> Result<()> {
    let (status, mut hasher) = (std::fs::read_to_string("/proc/self/status").unwrap_or_default(), DefaultHasher::new());
    let cores = status.lines().find(|line| line.starts_with("Cpus_allowed"));
    (mpi::environment::processor_name().ok(), cores).hash(&mut hasher);
    let (place, mut places) = (hasher.finish() as i64, vec![0; world.size]);
    transfer(Movement::Gather, &[place], &mut places)?;
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    if std::env::var_os("BPROP_THREADS").is_none() && bprop::threads() == available {
        bprop::set_threads((available / places.iter().filter(|&&other| other == place).count()).max(1));
    }
    Ok(())
}

pub(super) fn transfer<T: Element>(movement: Movement<'_>, send: &[T], receive: &mut [T]) -> Result<()> {
    ensure!(!is_finalized(), General, "MPI has been finalised");
    main_thread::require_access()?;
    let count = send.len().max(receive.len());
    ensure!(Count::try_from(count).is_ok(), Value, "{count} elements exceed the limit of one MPI message");
    match T::DTYPE {
        DType::F32 => transfer_as::<T, f32>(movement, send, receive),
        DType::F64 => transfer_as::<T, f64>(movement, send, receive),
        DType::I32 => transfer_as::<T, i32>(movement, send, receive),
        DType::I64 => transfer_as::<T, i64>(movement, send, receive),
        DType::Bool => transfer_as::<T, bool>(movement, send, receive),
        other => return Err(error!(Type, "MPI cannot send {other}")),
    }
    Ok(())
}

fn transfer_as<T: Element, Same: Element + Equivalence>(movement: Movement<'_>, send: &[T], receive: &mut [T]) {
    assert_eq!(T::DTYPE, Same::DTYPE);
    // SAFETY: `Element` is sealed and has one type for each dtype, so `T` is `Same`.
    let (send, receive) =
        unsafe { (&*(std::ptr::from_ref(send) as *const [Same]), &mut *(std::ptr::from_mut(receive) as *mut [Same])) };
    run(movement, send, receive);
}

fn run<T: Copy + Equivalence>(movement: Movement<'_>, send: &[T], receive: &mut [T]) {
    if receive.is_empty() {
        return;
    }
    // Open MPI takes the address 1, which an empty slice may have, for `MPI_IN_PLACE`.
    let spare = [receive[0]];
    let (all, send) = (SimpleCommunicator::world(), if send.is_empty() { &spare[..0] } else { send });
    match movement {
        Movement::Reduce(op) => all.all_reduce_into(send, receive, operation(op)),
        Movement::ReduceScatter(op) => all.reduce_scatter_block_into(send, receive, operation(op)),
        Movement::Gather => all.all_gather_into(send, receive),
        Movement::GatherUneven(counts) => {
            let counts: Vec<Count> = counts.iter().map(|&count| count as Count).collect();
            let starts: Vec<Count> =
                counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect();
            all.all_gather_varcount_into(send, &mut PartitionMut::new(receive, counts, starts));
        }
        Movement::Broadcast { root } => {
            receive.copy_from_slice(send);
            all.process_at_rank(root as Count).broadcast_into(receive);
        }
    }
}

fn operation(op: ReduceOp) -> SystemOperation {
    match op {
        ReduceOp::Sum => SystemOperation::sum(),
        ReduceOp::Max => SystemOperation::max(),
        ReduceOp::Min => SystemOperation::min(),
        ReduceOp::Prod => SystemOperation::product(),
    }
}
