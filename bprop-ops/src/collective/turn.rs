//! One collective: the ranks first agree on what it is, and only then move data.
//!
//! MPI itself would hang, or mix unrelated numbers, if the ranks made different calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::link;
use crate::compute::scratch::{collected, filled};
use crate::prelude::*;

/// The elements from which the ranks make sure that each has found its working memory.
const LARGE: usize = 1 << 14;

/// Its lock also keeps two threads from using MPI at once.
static TRAFFIC: Mutex<Traffic> = Mutex::new(Traffic { messages: 0, bytes: 0 });

pub(super) fn traffic() -> Traffic {
    *TRAFFIC.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An operation of MPI.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "mpi"), expect(dead_code, reason = "only MPI reads the fields"))]
pub(super) enum Movement<'a> {
    Reduce(ReduceOp),
    ReduceScatter(ReduceOp),
    Gather,
    /// With the number of elements from each rank.
    GatherUneven(&'a [usize]),
    Broadcast {
        root: usize,
    },
}

/// What the ranks agreed on.
pub(super) struct Agreement {
    /// How many of the offered calls, from the first, every rank is ready for.
    pub(super) calls: usize,
    /// Whether the input of the first is row-sparse on any rank.
    pub(super) by_rows: bool,
}

/// The right to communicate, which one thread has at a time.
pub(super) struct Turn {
    pub(super) world: World,
    traffic: MutexGuard<'static, Traffic>,
}

impl Turn {
    #[inline(never)]
    pub(super) fn take(world: World) -> Self {
        Self { world, traffic: TRAFFIC.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    /// A turn, unless another thread has it.
    #[cfg(feature = "mpi")]
    pub(super) fn if_free(world: World) -> Option<Self> {
        Some(Self { world, traffic: TRAFFIC.try_lock().ok()? })
    }

    /// The turn of one call, once every rank has described the same.
    #[inline(never)]
    pub(super) fn of(group: &str, call: String) -> Result<Self> {
        let turn = Self::take(World::named(group)?);
        turn.agree(&[call], false)?;
        Ok(turn)
    }

    /// Offers the next calls, each described in one line. If the ranks differ in the first, all get the same error.
    ///
    /// Ranks may offer different numbers of calls, since each compiles its own program, or none.
    pub(super) fn agree(&self, calls: &[String], by_rows: bool) -> Result<Agreement> {
        if self.world.size == 1 {
            return Ok(Agreement { calls: calls.len(), by_rows });
        }
        let (offer, mut hasher, mut largest) = (calls.join("\n"), DefaultHasher::new(), [0; 4]);
        offer.hash(&mut hasher);
        let hash = hasher.finish() as i64;
        let header = [hash, !hash, offer.chars().count() as i64, by_rows.into()];
        link::transfer(Movement::Reduce(ReduceOp::Max), &header, &mut largest)?;
        // The complement of the largest complement is the smallest hash.
        let [highest, lowest_complement, longest, by_rows] = largest;
        let calls = match highest == !lowest_complement {
            true => calls.len(),
            false => common_calls(&self.all_offers(&offer, longest as usize)?)?,
        };
        Ok(Agreement { calls, by_rows: by_rows != 0 })
    }

    fn all_offers(&self, own: &str, longest: usize) -> Result<Vec<String>> {
        let padded: Vec<i32> =
            own.chars().map(|letter| letter as i32).chain(std::iter::repeat(-1)).take(longest).collect();
        let mut all = vec![0; longest * self.world.size];
        link::transfer(Movement::Gather, &padded, &mut all)?;
        Ok(all
            .chunks(longest)
            .map(|text| text.iter().map_while(|&code| char::from_u32(code as u32)).collect())
            .collect())
    }

    #[inline(never)]
    pub(super) fn transfer<T: Element>(&mut self, movement: Movement<'_>, send: &[T], receive: &mut [T]) -> Result<()> {
        if self.world.size == 1 {
            receive.copy_from_slice(send);
            return Ok(());
        }
        self.traffic.messages += 1;
        if !matches!(movement, Movement::Broadcast { root } if root != self.world.rank) {
            self.traffic.bytes += size_of_val(send) as u64;
        }
        match movement {
            Movement::Reduce(op @ (ReduceOp::Max | ReduceOp::Min))
            | Movement::ReduceScatter(op @ (ReduceOp::Max | ReduceOp::Min))
                if T::DTYPE.is_float() =>
            {
                self.traffic.bytes += (send.len() * (size_of::<i64>() - size_of::<T>())) as u64;
                extreme(movement, op, send, receive)
            }
            _ => link::transfer(movement, send, receive),
        }
    }
}

/// MPI's extreme of floats may drop a NaN, and differently on each rank. So they travel as integers in the same
/// order, in which NaN wins.
fn extreme<T: Element>(movement: Movement<'_>, op: ReduceOp, send: &[T], receive: &mut [T]) -> Result<()> {
    let reordered = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let winner = if op == ReduceOp::Max { i64::MAX } else { i64::MIN };
    let key = |value: f64| if value.is_nan() { winner } else { reordered(value.to_bits() as i64) };
    let room = collected(send.iter().map(|x| key(x.to_f64()))).and_then(|keys| Ok((keys, filled(0, receive.len())?)));
    let mut is_short = [0i32];
    if send.len() >= LARGE {
        link::transfer(Movement::Reduce(ReduceOp::Max), &[room.is_err().into()], &mut is_short)?;
    }
    let (keys, mut winners) = room?;
    ensure!(is_short == [0], General, "another rank has no memory for it");
    link::transfer(movement, &keys, &mut winners)?;
    receive.iter_mut().zip(winners).for_each(|(y, key)| *y = T::of(f64::from_bits(reordered(key) as u64)));
    Ok(())
}

/// The number of calls with which every offer starts.
fn common_calls(offers: &[String]) -> Result<usize> {
    let shared = |offer: &String| offers[0].lines().zip(offer.lines()).take_while(|(a, b)| a == b).count();
    let (rank, count) = offers.iter().map(shared).enumerate().min_by_key(|&(_, count)| count).unwrap_or_default();
    let next = |rank: usize| offers[rank].lines().next().unwrap_or_default();
    ensure!(count > 0, Value, "the ranks disagree: rank 0 is at {}, but rank {rank} is at {}", next(0), next(rank));
    Ok(count)
}
