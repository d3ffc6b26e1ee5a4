//! The coordinates of a grid.

use crate::checks::{extents, require_same_dtype};
use crate::prelude::*;

/// The axes along which `Meshgrid` lays its first two vectors.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridIndexing {
    /// The second and the first, as for the columns and rows of an image.
    Xy,
    /// The first and the second.
    Ij,
}

/// Each of some vectors of one dtype, repeated along the axes of all the others. Nothing is copied.
#[primitive(inputs(xs..), outputs(ys..), linear(xs))]
pub struct Meshgrid {
    /// Whether the first two vectors exchange their axes.
    #[default(GridIndexing::Xy)]
    pub indexing: GridIndexing,
}

#[forward]
impl Meshgrid {
    fn compose(&self, xs: &[Node]) -> Result<Vec<Node>> {
        ensure!(!xs.is_empty(), Value, "takes one vector or more");
        require_same_dtype(xs)?;
        let exchanges = self.indexing == GridIndexing::Xy && xs.len() > 1;
        let axis = |at: usize| if exchanges && at < 2 { 1 - at } else { at };
        let ones = Shape::from(vec![1; xs.len()]);
        let mut shape = ones.clone();
        for (at, x) in xs.iter().enumerate() {
            [shape[axis(at)]] = extents("xs", &x.shape())?;
        }
        Ok(xs.iter().enumerate().map(|(at, x)| x.reshape(ones.with(axis(at), x.size())).broadcast_to(&shape)).collect())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::default(), [[2], [3], [2]].map(Sample::floats))]
    }
}

#[bprop("Meshgrid")]
fn meshgrid(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
