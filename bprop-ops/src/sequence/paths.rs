//! Sums over the paths through a chain of states, which is what the losses of alignments come to.

use bprop::kernel::{parallel, vectorize};

use crate::checks::{extents, require_shape};
use crate::compute::scratch::with_scratch;
use crate::index::rows::require_within;
use crate::prelude::*;
use crate::pullback::pulled_back;
use crate::ranges::counting;

/// For each of `N` chains, `-log` of the sum over its paths of the exponential of their total weight.
///
/// `weights[n, t, k, s]` is that of reaching state `s` in step `t` from state `s - k`. A path starts in state 0, and is
/// in state `ends[n]` after the last step. Without a path the cost is +inf, and its derivatives are 0.
#[primitive(inputs(weights, ends), no_grad(ends), batch(fold(weights, ends)), methods())]
pub(super) struct PathCosts;

#[forward]
impl PathCosts {
    fn infer(weights: &Abstract, ends: &Abstract) -> Result<Abstract> {
        let [batch, steps, moves, states] = extents("weights", weights.shape())?;
        ensure!(steps * moves * states > 0, Value, "needs a step, a move and a state, not {weights}");
        require_shape("ends", ends, &[batch]).map(|()| weights.with_shape([batch]))
    }

    fn kernel<T: Real>(weights: In<T>, ends: Indices, mut y: Unfilled<T>) -> Result<()> {
        let chain = Chain::new(weights.shape(), &ends)?;
        parallel(y.iter_mut().zip(weights.chunks(chain.size())).zip(&ends[..]), |((y, weights), &end)| {
            chain.with_sums(weights, &mut |sums| *y = T::of(-sums[chain.steps * chain.states + end as usize]));
        });
        Ok(())
    }

    fn compose(weights: Node, ends: Node) -> Result<Node> {
        let ([batch, _, moves, states], nothing) =
            (extents("weights", &weights.shape())?, weights.scalar_like(f64::NEG_INFINITY));
        let start = counting(states).equal(0).select(0.0, nothing).broadcast_to([batch, states]);
        let sums = weights.unstack(1).into_iter().fold(start, |sums, step| {
            let padded = Node::concat([nothing.broadcast_to([batch, moves]), sums], 1);
            (Node::stack((0..moves).map(|k| padded.narrow(1, moves - k, states)).collect::<Vec<_>>(), 1) + step)
                .logsumexp(1)
        });
        Ok(-sums.gather_elements(ends.expand_dims(1), 1).squeeze(1))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([2, 2, 2, 3]), Tensor::from([1i64, 2])))]
    }
}

#[bprop("PathCosts")]
fn path_costs(weights: Node, ends: Node, dout: Node) -> Grads {
    Grads { weights: PathCostsGrad.call((dout, weights, ends)) }
}

/// The gradient of `PathCosts`: `-dy` times the share of the paths that make each move.
#[primitive(inputs(dy, weights, ends), no_grad(ends), linear(dy), batch(fold(dy, weights, ends)), methods())]
struct PathCostsGrad;

#[forward]
impl PathCostsGrad {
    fn infer(dy: &Abstract, weights: &Abstract, ends: &Abstract) -> Result<Abstract> {
        require_shape("dy", dy, PathCosts::infer(weights, ends)?.shape()).map(|()| weights.clone())
    }

    fn kernel<T: Real>(dy: In<T>, weights: In<T>, ends: Indices, mut y: Unfilled<T>) -> Result<()> {
        let chain = Chain::new(weights.shape(), &ends)?;
        parallel(y.chunks_mut(chain.size()).zip(weights.chunks(chain.size())).enumerate(), |(at, (y, weights))| {
            chain
                .with_sums(weights, &mut |sums| chain.send_back(weights, sums, ends[at] as usize, -dy[at].to_f64(), y));
        });
        Ok(())
    }

    fn compose(dy: Node, weights: Node, ends: Node) -> Result<Vec<Node>> {
        pulled_back(vec![weights], dy, &|weights| PathCosts::compose(weights[0], ends))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (Sample::floats([1]), Sample::floats([1, 1, 2, 2]), Tensor::from([1i64])))]
    }
}

#[bprop("PathCostsGrad")]
fn path_costs_grad(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}

#[derive(Clone, Copy)]
struct Chain {
    steps: usize,
    moves: usize,
    states: usize,
}

impl Chain {
    fn new(shape: &[usize], ends: &[i64]) -> Result<Self> {
        let [_, steps, moves, states] = extents("weights", shape)?;
        require_within("ends", ends, 0..states as i64).map(|_| Self { steps, moves, states })
    }

    fn size(self) -> usize {
        self.steps * self.moves * self.states
    }

    /// Writes the weight of each move in a step plus the sum of the state that it leaves.
    fn arrivals<T: Real>(self, weights: &[T], before: &[f64], arrivals: &mut [f64]) {
        for (k, (arrivals, weights)) in
            arrivals.chunks_exact_mut(self.states).zip(weights.chunks_exact(self.states)).enumerate()
        {
            let (none, some) = arrivals.split_at_mut(k.min(self.states));
            none.fill(f64::NEG_INFINITY);
            for ((arrival, weight), sum) in some.iter_mut().zip(&weights[none.len()..]).zip(before) {
                *arrival = sum + weight.to_f64();
            }
        }
    }

    /// Lends `body` the logarithm of the sum over the paths to each state, before each step and after the last.
    #[inline(never)]
    fn with_sums<T: Real>(self, weights: &[T], body: &mut dyn FnMut(&[f64])) {
        let (states, step) = (self.states, self.moves * self.states);
        with_scratch(step + (self.steps + 1) * states, |work: &mut [f64]| {
            let (arrivals, sums) = work.split_at_mut(step);
            sums[..states].fill(f64::NEG_INFINITY);
            sums[0] = 0.0;
            for (at, weights) in weights.chunks_exact(step).enumerate() {
                let (before, after) = sums[at * states..][..2 * states].split_at_mut(states);
                self.arrivals(weights, before, arrivals);
                log_sums(arrivals, after);
            }
            body(sums);
        });
    }

    /// Writes the gradient of the weights, where `dsum` is that of the last sum of state `end`.
    #[inline(never)]
    fn send_back<T: Real>(self, weights: &[T], sums: &[f64], end: usize, dsum: f64, dweights: &mut [T]) {
        let (states, step) = (self.states, self.moves * self.states);
        with_scratch(step + states, |work: &mut [f64]| {
            let (shares, dsums) = work.split_at_mut(step);
            dsums.fill(0.0);
            dsums[end] = dsum;
            for (at, (dweights, weights)) in
                dweights.chunks_exact_mut(step).zip(weights.chunks_exact(step)).enumerate().rev()
            {
                self.arrivals(weights, &sums[at * states..], shares);
                relative_exponentials(shares, &sums[(at + 1) * states..][..states]);
                for shares in shares.chunks_exact_mut(states) {
                    shares.iter_mut().zip(&*dsums).for_each(|(share, dsum)| *share *= dsum);
                }
                dweights.iter_mut().zip(&*shares).for_each(|(dweight, &share)| *dweight = T::of(share));
                dsums.fill(0.0);
                for (k, shares) in shares.chunks_exact(states).enumerate().take(states) {
                    dsums.iter_mut().zip(&shares[k..]).for_each(|(dsum, share)| *dsum += share);
                }
            }
        });
    }
}

/// Replaces each row of `terms` by the exponentials of its differences from `levels`. A term of -inf gives 0.
#[inline(never)]
fn relative_exponentials(terms: &mut [f64], levels: &[f64]) {
    for row in terms.chunks_exact_mut(levels.len()) {
        row.iter_mut().zip(levels).for_each(|(term, level)| *term -= level.max(f64::MIN));
    }
    vectorize(
        #[inline(always)]
        || {
            for term in terms {
                *term = Real::exp(*term);
            }
        },
    );
}

/// Writes `log(sum(exp(terms)))` down each column, and spoils the terms.
#[inline(never)]
fn log_sums(terms: &mut [f64], sums: &mut [f64]) {
    sums.fill(f64::MIN);
    for row in terms.chunks_exact(sums.len()) {
        sums.iter_mut().zip(row).for_each(|(peak, &term)| *peak = if term > *peak { term } else { *peak });
    }
    relative_exponentials(terms, sums);
    let (totals, others) = terms.split_at_mut(sums.len());
    for row in others.chunks_exact(sums.len()) {
        totals.iter_mut().zip(row).for_each(|(total, term)| *total += term);
    }
    vectorize(
        #[inline(always)]
        || {
            for (sum, &total) in sums.iter_mut().zip(&*totals) {
                *sum += Real::ln(total);
            }
        },
    );
}
