//! Groups the columns that share no row, so that one derivative gives them all; and rows likewise.

use smallvec::SmallVec;

/// The columns of each row's entries, in order.
pub(super) struct Rows {
    pub(super) starts: Vec<usize>,
    pub(super) items: Vec<u32>,
    pub(super) width: usize,
}

impl Rows {
    pub(super) fn of<'a>(rows: impl Iterator<Item = &'a [u32]>, width: usize) -> Self {
        let mut items = Vec::new();
        let ends = rows.map(|row| (items.extend_from_slice(row), items.len()).1);
        Self { starts: std::iter::once(0).chain(ends).collect(), items, width }
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn row(&self, row: usize) -> &[u32] {
        &self.items[self.starts[row]..self.starts[row + 1]]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.len()).map(|row| self.row(row))
    }

    pub(super) fn transposed(&self) -> Self {
        let mut starts = vec![0; self.width + 1];
        self.items.iter().for_each(|&column| starts[column as usize + 1] += 1);
        (0..self.width).for_each(|column| starts[column + 1] += starts[column]);
        let (mut items, mut next) = (vec![0; self.items.len()], starts.clone());
        for (row, columns) in (0..).zip(self.iter()) {
            for &column in columns {
                items[next[column as usize]] = row;
                next[column as usize] += 1;
            }
        }
        Self { starts, items, width: self.len() }
    }

    fn longest(&self) -> usize {
        self.iter().map(<[u32]>::len).max().unwrap_or(0)
    }
}

pub(super) struct Colours {
    /// The colour of each line, or -1 for one without entries.
    pub(super) of: Vec<i64>,
    pub(super) count: usize,
}

impl Colours {
    /// Gives each of the `lines` in turn the first colour that none which it meets has.
    fn greedy(lines: &Rows) -> Self {
        let mut taken = vec![SmallVec::<[u64; 1]>::new(); lines.width];
        let mut colour = |line: &[u32]| {
            let word = |at: usize| line.iter().fold(0, |all, &place| all | taken[place as usize].get(at).unwrap_or(&0));
            let (at, bits) = (0..).map(|at| (at, word(at))).find(|&(_, bits)| bits != u64::MAX).unwrap_or_default();
            for &place in line {
                let words = &mut taken[place as usize];
                words.resize(words.len().max(at + 1), 0);
                words[at] |= 1 << bits.trailing_ones();
            }
            64 * at as i64 + i64::from(bits.trailing_ones())
        };
        let of: Vec<i64> = lines.iter().map(|line| if line.is_empty() { -1 } else { colour(line) }).collect();
        Self { count: of.iter().max().map_or(0, |last| last + 1) as usize, of }
    }
}

/// Some rows come from backward passes, and the others from forward derivatives.
pub(super) struct Colouring {
    /// Of the columns.
    pub(super) forward: Colours,
    /// Of the rows.
    pub(super) reverse: Colours,
}

impl Colouring {
    /// A row takes as many forward colours as it has entries, so the few longest, such as a constraint on a sum, go
    /// backward.
    pub(super) fn of(rows: &Rows, has_tangents: bool) -> Self {
        let mut lengths: Vec<usize> = rows.iter().map(<[u32]>::len).chain([0]).collect();
        lengths.sort_unstable();
        lengths.reverse();
        let (split, mixed) = (0..)
            .zip(&lengths)
            .map(|(count, &length)| (length, count + length))
            .min_by_key(|one| one.1)
            .unwrap_or_default();
        let backward = rows.transposed().longest();
        let longest_forward = match lengths[0] {
            forward if !has_tangents || 2 * backward <= forward.min(2 * mixed) => 0,
            forward if 2 * mixed <= forward => split,
            forward => forward,
        };
        let part = |is_forward: bool| {
            let own = |row| if (<[u32]>::len(row) <= longest_forward) == is_forward { row } else { &[] };
            Rows::of(rows.iter().map(own), rows.width)
        };
        Self { forward: Colours::greedy(&part(true).transposed()), reverse: Colours::greedy(&part(false)) }
    }

    /// Where each entry lies among the results of the forward colours, and then of the reverse ones.
    pub(super) fn places(&self, rows: &Rows) -> Vec<i64> {
        let (height, width) = (rows.len() as i64, rows.width as i64);
        let place = |row: usize, column: u32| match self.reverse.of[row] {
            -1 => self.forward.of[column as usize] * height + row as i64,
            colour => self.forward.count as i64 * height + colour * width + i64::from(column),
        };
        rows.iter()
            .enumerate()
            .flat_map(|(row, columns)| columns.iter().map(move |&column| place(row, column)))
            .collect()
    }
}
