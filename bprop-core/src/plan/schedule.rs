//! Decides which statements run together as one fused group, and in what order the groups run.

use super::feed::with_feeds;
use super::rows::{mapped_rows, summed_rows};
use super::{Block, Call, Emitter, Facts, Statement};
use crate::Shape;
use crate::primitive::Bound;
use crate::util::{CollectCold, sort_by_key};

/// Clusters stay open so that later statements can join them; each is a bit of a mask.
const MOST_OPEN: usize = u64::BITS as usize;
/// Tiles shrink as a group reads more, so a group over many elements stops growing.
const MOST_MEMBERS: usize = 256;
const SMALL_DOMAIN: usize = 256;

/// The elements that a fusable call walks over.
pub(super) fn domain(call: &Call) -> Option<&Shape> {
    match call.bound {
        Bound::Map(_) | Bound::Rows(..) => Some(&call.outputs[0].shape),
        Bound::Sum(..) => Some(&call.inputs[0].shape),
        _ => None,
    }
}

/// Whether a call may be held back, so that later ones can join its group.
pub(super) fn can_wait(call: &Call) -> bool {
    matches!(call.bound, Bound::Map(_) | Bound::Sum(..)) || call.is_view() || mapped_rows(call).is_some()
}

/// Moves each sum up to just after its input is computed, where it can join that group.
pub(super) fn with_early_sums(emitter: &Emitter, statements: Vec<Statement>) -> Vec<Statement> {
    let mut places = vec![0; emitter.register_count()];
    let place = |(index, statement): (usize, Statement)| {
        let is_sum = matches!(statement.call.bound, Bound::Sum(..));
        let place = if is_sum { places[statement.inputs[0] as usize] } else { index + 1 };
        statement.outputs().for_each(|reg| places[reg as usize] = place);
        (place, statement)
    };
    let mut placed: Vec<_> = statements.into_iter().enumerate().map(place).collect_cold();
    sort_by_key(&mut placed, |(place, _)| *place);
    placed.into_iter().map(|(_, statement)| statement).collect_cold()
}

struct Cluster<'a> {
    /// None for a view, which is held back only so that it closes nothing.
    domain: Option<&'a Shape>,
    /// The shape with one element for each of the whole rows that it works on, if it does.
    rows: Option<&'a Shape>,
    members: Vec<usize>,
    /// The open clusters that must run first, directly or not.
    after: u64,
}

impl Cluster<'_> {
    /// Whether a call that reads one of this cluster's values belongs among those for each row.
    fn takes_by_rows(&self, call: &Call) -> bool {
        let has = |shape: Option<&Shape>, metas: &[crate::Abstract]| shape.is_some_and(|shape| metas[0].shape == shape);
        match call.bound {
            Bound::Map(_) => has(self.rows, &call.outputs),
            Bound::Broadcast(_) => has(self.rows, &call.inputs) && has(self.domain, &call.outputs),
            _ => false,
        }
    }
}

/// Where a value is computed, while that cluster is open.
#[derive(Clone, Copy)]
struct Home {
    generation: usize,
    cluster: usize,
    /// A sum that is not over rows is complete only when its whole group has run.
    readable_inside: bool,
}

/// The statements of a block as groups of indexes, in an order in which they can run. The kernels that feed a group
/// stand first in it.
pub(super) fn schedule(block: &Block, fuse: bool) -> Vec<Vec<usize>> {
    let mut groups = Vec::new();
    let mut open: Vec<Cluster<'_>> = Vec::new();
    let mut homes: Vec<Option<Home>> = vec![None; block.register_count()];
    for (index, statement) in block.statements.iter().enumerate() {
        let (domain, rows) = (domain(&statement.call), mapped_rows(&statement.call));
        let waits = fuse && can_wait(&statement.call);
        if !waits || open.len() == MOST_OPEN {
            close(&mut open, &mut groups);
        }
        if !waits {
            groups.push(vec![index]);
            continue;
        }
        let generation = groups.len();
        let (mut direct, mut barred) = (0u64, 0u64);
        let sources = statement.inputs.iter().filter_map(|&reg| homes[reg as usize]);
        for home in sources.filter(|home| home.generation == generation) {
            direct |= 1 << home.cluster;
            barred |= open[home.cluster].after | u64::from(!home.readable_inside) << home.cluster;
        }
        let has_room = |cluster: &Cluster<'_>| {
            cluster.members.len() < MOST_MEMBERS || domain.is_some_and(|shape| shape.size() <= SMALL_DOMAIN)
        };
        let joinable = (0..open.len()).filter(|&at| {
            let fits = domain.is_some() && open[at].domain == domain
                || direct & 1 << at != 0 && open[at].takes_by_rows(&statement.call);
            let has_other_rows = rows.zip(open[at].rows).is_some_and(|(own, other)| own != other);
            barred & 1 << at == 0 && fits && !has_other_rows && has_room(&open[at])
        });
        let cluster = joinable.max_by_key(|&at| (direct & 1 << at != 0, at)).unwrap_or_else(|| {
            open.push(Cluster { domain, rows: None, members: Vec::new(), after: 0 });
            open.len() - 1
        });
        open[cluster].members.push(index);
        open[cluster].rows = open[cluster].rows.or(rows);
        let after = (direct | barred) & !(1 << cluster);
        for (at, other) in open.iter_mut().enumerate() {
            if at == cluster || other.after & 1 << cluster != 0 {
                other.after |= after;
            }
        }
        let readable_inside = match summed_rows(&statement.call) {
            Some(rows) => *open[cluster].rows.get_or_insert(rows) == rows,
            None => open[cluster].domain.is_some() && !matches!(statement.call.bound, Bound::Sum(..)),
        };
        statement.outputs().for_each(|reg| homes[reg as usize] = Some(Home { generation, cluster, readable_inside }));
    }
    close(&mut open, &mut groups);
    if fuse { with_feeds(block, groups) } else { groups }
}

fn close(open: &mut Vec<Cluster<'_>>, groups: &mut Vec<Vec<usize>>) {
    // A cluster waits for more clusters than any that it waits for.
    sort_by_key(open, |cluster| cluster.after.count_ones());
    groups.extend(open.drain(..).map(|cluster| cluster.members));
}
