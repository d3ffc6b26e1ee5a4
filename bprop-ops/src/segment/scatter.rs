//! Scatters that reduce: each place is a segment, of its own element and the updates that reach it.

use crate::checks::{indices_within, require_same_floats, require_same_numbers, require_shaped};
use crate::index::extremes::{ScatterExtremes, is_extreme, shared_among_extremes};
use crate::prelude::*;
use crate::ranges::counting;

/// What `ScatterReduce` makes of the terms of a place.
#[derive(Attribute, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlaceReduction {
    /// Their sum.
    Sum,
    /// Their product, whose derivatives are exact at zeros.
    Prod,
    /// The mean of floats.
    Mean,
    /// The largest. Ties share the gradient evenly.
    Amax,
    /// The smallest. Ties share the gradient evenly.
    Amin,
}

impl PlaceReduction {
    /// Reduces the rows of `table` whose `own` id is not negative, and the rows of `updates`, by their ids.
    fn of_rows(self, table: Node, own: Node, updates: Node, ids: Node) -> Node {
        let (terms, ids, count) = (Node::concat([table, updates], 0), Node::concat([own, ids], 0), own.size());
        match self {
            Self::Prod => terms.unsorted_segment_prod(ids, count),
            Self::Amax => terms.unsorted_segment_max(ids, count),
            Self::Amin => terms.unsorted_segment_min(ids, count),
            Self::Sum | Self::Mean => terms.unsorted_segment_sum(ids, count),
        }
    }

    /// Reduces `x` with `updates` at the places that `GatherNd` would read.
    fn of_slices(self, x: Node, indices: Node, updates: Node) -> Result<Node> {
        require_same_numbers(&[x, updates])?;
        let (shape, points) = (x.shape(), indices.shape());
        ensure!(points.len() >= 2, Value, "`indices` must have rank 2 or more, not shape {points:?}");
        let depth = points[points.len() - 1];
        ensure!(depth <= shape.len(), Value, "`indices` has {depth} coordinates, too many for shape {shape:?}");
        require_shaped("updates", updates, &[&points[..points.len() - 1], &shape[depth..]].concat())?;
        let (own, width) = (counting(shape[..depth].iter().product()), shape[depth..].iter().product());
        let ids = own.reshape(&shape[..depth]).gather_nd(indices).flatten_all();
        Ok(self.of_rows(x.reshape([own.size(), width]), own, updates.reshape([ids.size(), width]), ids).reshape(shape))
    }
}

/// `x` with each entry of `src` reduced into the place that `GatherD` would read for its entry of `index`.
///
/// A place that nothing reaches keeps its element. A negative index is refused.
#[primitive(inputs(x, index, src), no_grad(index))]
pub struct ScatterReduce {
    /// The axis, which may be negative.
    pub dim: i64,
    /// How the terms of a place are combined.
    pub reduce: PlaceReduction,
    /// Whether the element of `x` is one of those terms.
    #[default(true)]
    pub include_self: bool,
}

#[forward]
impl ScatterReduce {
    fn compose(&self, x: Node, index: Node, src: Node) -> Result<Node> {
        let (Self { dim, reduce, include_self }, shape) = (self.clone(), x.shape());
        if reduce == PlaceReduction::Mean { require_same_floats(&[x, src]) } else { require_same_numbers(&[x, src]) }?;
        require_shaped("src", src, &index.shape())?;
        let index = indices_within("index", index, 0, shape[shape.axis(dim)?] as i64 - 1)?;
        let hits: Node = GatherDGrad { shape: shape.to_vec(), dim }.call((index.ones_like(), index));
        let sum = || if include_self { x } else { hits.greater(0).select(0.0, x) }.scatter_add(index, src, dim);
        Ok(match reduce {
            PlaceReduction::Sum => sum(),
            PlaceReduction::Mean => sum() / if include_self { hits + 1.0 } else { hits.maximum(1) }.cast(x.dtype()),
            PlaceReduction::Amax | PlaceReduction::Amin => {
                // A term that counts twice changes no extreme.
                let start = if include_self { x } else { x.scatter(index, src, dim) };
                ScatterExtremes { axis: dim, largest: reduce == PlaceReduction::Amax }.call((start, index, src))
            }
            PlaceReduction::Prod => {
                let places = counting(x.size()).reshape(&shape);
                let own = if include_self { places } else { hits.greater(0).select(-1, places) };
                let [x, own, src, ids] = [x, own, src, places.gather_elements(index, dim)].map(|all| all.flatten_all());
                reduce.of_rows(x, own, src, ids).reshape(shape)
            }
        })
    }

    fn samples() -> Vec<Sample> {
        let sample = |(reduce, include_self)| {
            let inputs = (Sample::floats([2, 2]), Tensor::from([[1i64, 1], [0, 1]]), Sample::floats([2, 2]));
            Sample::new(Self { dim: -1, reduce, include_self }, inputs)
        };
        [(PlaceReduction::Mean, false), (PlaceReduction::Prod, true), (PlaceReduction::Amax, false)].sampled(sample)
    }
}

#[bprop("ScatterReduce")]
fn scatter_reduce(
    ib: &Builder,
    primitive: ScatterReduce,
    x: Node,
    index: Node,
    src: Node,
    out: Node,
    dout: Node,
) -> Result<Grads> {
    let ScatterReduce { dim, reduce: PlaceReduction::Amax | PlaceReduction::Amin, include_self } = primitive else {
        return ib.through_composition();
    };
    let hits = || GatherDGrad { shape: x.shape().to_vec(), dim }.call::<Node>((index.ones_like(), index));
    let stay = if include_self { is_extreme(x, out) } else { hits().equal(0) };
    let [x, src] = shared_among_extremes(stay, index, src, dim, out, dout);
    Ok(Grads { x, src })
}

fn sample_updates(primitive: impl Primitive) -> Vec<Sample> {
    let indices = Tensor::from([[2i64], [0], [2]]);
    vec![Sample::new(primitive, (Sample::floats([3, 2]), indices, Sample::within([3, 2], 0.5..2.0)))]
}

/// Declares relatives of `TensorScatterAdd`, each with its reduction.
macro_rules! scatters {
    ($($(#[$doc:meta])* $name:ident $text:literal $method:ident = $reduction:ident;)*) => {$(
        $(#[$doc])*
        #[primitive(inputs(x, indices, updates), no_grad(indices), methods($method()))]
        pub struct $name;

        #[forward]
        impl $name {
            fn compose(x: Node, indices: Node, updates: Node) -> Result<Node> {
                PlaceReduction::$reduction.of_slices(x, indices, updates)
            }

            fn samples() -> Vec<Sample> {
                sample_updates(Self)
            }
        }

        #[bprop($text)]
        fn $method(ib: &Builder) -> Result<Grads> {
            ib.through_composition()
        }
    )*};
}

scatters! {
    /// As `TensorScatterAdd`, with the largest of an element and its updates. Ties share the gradient evenly.
    TensorScatterMax "TensorScatterMax" scatter_nd_max = Amax;
    /// As `TensorScatterAdd`, with the smallest of an element and its updates. Ties share the gradient evenly.
    TensorScatterMin "TensorScatterMin" scatter_nd_min = Amin;
    /// As `TensorScatterAdd`, with the product of an element and its updates. Derivatives are exact at zeros.
    TensorScatterMul "TensorScatterMul" scatter_nd_mul = Prod;
}

/// As `TensorScatterAdd`, with each float divided by the product of its updates.
#[primitive(inputs(x, indices, updates), no_grad(indices), linear(x), methods(scatter_nd_div()))]
pub struct TensorScatterDiv;

#[forward]
impl TensorScatterDiv {
    fn compose(x: Node, indices: Node, updates: Node) -> Result<Node> {
        require_same_floats(&[x, updates])?;
        Ok(x / PlaceReduction::Prod.of_slices(x.ones_like(), indices, updates)?)
    }

    fn samples() -> Vec<Sample> {
        sample_updates(Self)
    }
}

#[bprop("TensorScatterDiv")]
fn tensor_scatter_div(indices: Node, updates: Node, out: Node, dout: Node) -> Grads {
    Grads { x: dout.scatter_nd_div(indices, updates), updates: -(dout * out).gather_nd(indices) / updates }
}
