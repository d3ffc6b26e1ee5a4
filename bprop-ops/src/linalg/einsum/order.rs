//! Chooses the order in which an `Einsum` multiplies its factors.

use super::equation::Labels;

/// With more factors than this, only the most promising pair is tried.
const MOST_SEARCHED: usize = 6;

/// The multiplications that the best order takes, and its pairs. Each pair leaves the list, and its product comes last.
pub(super) fn cheapest(factors: &[Labels], output: Labels, extents: &[usize]) -> (f64, Vec<[usize; 2]>) {
    let size = |mut set: Labels| {
        let mut size = 1.0;
        while set != 0 {
            (size, set) = (size * extents[set.trailing_zeros() as usize] as f64, set & (set - 1));
        }
        size
    };
    let cost = |[first, second]: [usize; 2]| size(factors[first] | factors[second]);
    let mut pairs: Vec<[usize; 2]> = (0..factors.len()).flat_map(|b| (0..b).map(move |a| [a, b])).collect();
    if factors.len() > MOST_SEARCHED {
        // An outer product is cheap at first, and dear later.
        let key = |pair: [usize; 2]| (factors[pair[0]] & factors[pair[1]] == 0, cost(pair));
        pairs = pairs
            .into_iter()
            .reduce(|best, pair| if key(pair) < key(best) { pair } else { best })
            .into_iter()
            .collect();
    }
    let mut best = (0.0, Vec::new());
    for pair @ [first, second] in pairs {
        let mut rest = factors.to_vec();
        let both = rest.remove(second) | rest.remove(first);
        rest.push(both & rest.iter().fold(output, |wanted, other| wanted | other));
        let (later, steps) = cheapest(&rest, output, extents);
        if best.1.is_empty() || cost(pair) + later < best.0 {
            best = (cost(pair) + later, [vec![pair], steps].concat());
        }
    }
    best
}

#[test]
fn a_chain_that_ends_in_a_vector_starts_there() {
    let (i, j, k, l) = (1, 2, 4, 8);
    assert_eq!(cheapest(&[i | j, j | k, k | l, l], i, &[100; 4]), (30_000.0, vec![[2, 3], [1, 2], [0, 1]]));
}
