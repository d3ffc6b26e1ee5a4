//! A primitive's forward pass, bound to the abstracts of one call. `#[forward]` generates the calls into this file.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use super::elementwise::{Operands, loop_of_several, tile_loop};
use super::{Erased, InputGroup, KernelCall, Summation, TileLoop};
use crate::value::{Abstracts, Array, Arrays};
use crate::{Abstract, DType, Error, Node, Result, Shape, Storable, View, ensure, error};

/// One item for each tensor of a call, found by declared input.
#[doc(hidden)]
pub struct Grouped<'a, T> {
    pub(crate) items: &'a [T],
    pub(crate) groups: &'a [u32],
}

impl<'a, T> Grouped<'a, T> {
    #[inline]
    pub fn group(&self, input: usize) -> &'a [T] {
        let start = self.groups[..input].iter().sum::<u32>() as usize;
        &self.items[start..][..self.groups[input] as usize]
    }

    pub fn get<G: FromGroup<'a, T>>(&self, input: usize) -> G {
        G::from_group(self.group(input))
    }
}

/// A type in which a function of `#[forward]` can receive a declared input.
#[diagnostic::on_unimplemented(
    message = "an input cannot be passed as `{Self}` here",
    label = "write `Node` in `compose` and `tangent`, `&Array` in `array_kernel`, and `&Abstract` elsewhere"
)]
pub trait FromGroup<'a, T> {
    fn from_group(items: &'a [T]) -> Self;
}

macro_rules! from_group {
    ($($item:ty => $ty:ty, |$items:ident| $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a> FromGroup<'a, $item> for $ty {
            fn from_group($items: &'a [$item]) -> Self {
                $convert
            }
        }
    )*};
}

from_group! {
    Abstract => &'a Abstract, |items| &items[0];
    Abstract => Option<&'a Abstract>, |items| items.first();
    Abstract => &'a [Abstract], |items| items;
    &'a Array => &'a Array, |items| items[0];
    &'a Array => Option<&'a Array>, |items| items.first().copied();
    &'a Array => &'a [&'a Array], |items| items;
    Node => Node, |items| items[0];
    Node => Option<Node>, |items| items.first().copied();
    Node => &'a [Node], |items| items;
    Node => Vec<Node>, |items| items.to_vec();
}

/// The outputs that a function of `#[forward]` returns.
#[diagnostic::on_unimplemented(
    message = "this function cannot return `{Self}`",
    label = "return `{T}`, or a tuple or `Vec` of them, or a `Result` of those"
)]
#[doc(hidden)]
pub trait Returned<T> {
    fn into_list(self) -> Result<Vec<T>>;
}

macro_rules! returned {
    ($($item:ty),*) => {$(
        returned!(@one $item, $item, |this| Ok(vec![this]));
        returned!(@one $item, Vec<$item>, |this| Ok(this));
        returned!(@one $item, ($item, $item), |this| Ok(<[_; 2]>::from(this).into()));
        returned!(@one $item, ($item, $item, $item), |this| Ok(<[_; 3]>::from(this).into()));
        returned!(@one $item, ($item, $item, $item, $item), |this| Ok(<[_; 4]>::from(this).into()));
        returned!(@one $item, ($item, $item, $item, $item, $item), |this| Ok(<[_; 5]>::from(this).into()));
        returned!(@one $item, ($item, $item, $item, $item, $item, $item), |this| Ok(<[_; 6]>::from(this).into()));
    )*};
    (@one $item:ty, $ty:ty, |$this:ident| $list:expr) => {
        #[diagnostic::do_not_recommend]
        impl Returned<$item> for $ty {
            fn into_list(self) -> Result<Vec<$item>> {
                let $this = self;
                $list
            }
        }
    };
}
returned!(Abstract, Array, Node, View);
returned!(@one Summation, Summation, |this| Ok(vec![this]));

#[diagnostic::do_not_recommend]
impl<T, R: Returned<T>> Returned<T> for Result<R> {
    fn into_list(self) -> Result<Vec<T>> {
        self?.into_list()
    }
}

/// What is known of a call's inputs when its forward pass is chosen.
#[doc(hidden)]
pub struct Signature<'a> {
    pub inputs: Grouped<'a, Abstract>,
    pub(crate) names: &'static [super::InputDeclaration],
    /// The inputs themselves, for a primitive whose shapes depend on them.
    pub(crate) data: &'a [&'a Array],
    /// Whether the kernel has turned out to take its first input as an `Updated`.
    pub(crate) updates_first: Cell<bool>,
}

impl<'a> Signature<'a> {
    /// The dtype that the given inputs share, if any of them is present.
    pub fn common_dtype(&self, inputs: &[usize]) -> Result<Option<DType>> {
        let mut all = inputs.iter().flat_map(|&input| self.inputs.group(input).iter().map(move |meta| (input, meta)));
        let Some((first, meta)) = all.next() else { return Ok(None) };
        match all.find(|(_, other)| other.dtype != meta.dtype) {
            None => Ok(Some(meta.dtype)),
            Some((second, other)) => Err(mixed([(self.names[first].name, meta), (self.names[second].name, other)])),
        }
    }

    /// Checks that a kernel can receive an input as a `G`.
    #[inline(never)]
    pub fn accepts<'b, G: InputGroup<'b>>(&self, input: usize) -> Result<()> {
        self.updates_first.update(|updates| updates || G::IS_UPDATED && input == 0 && self.inputs.groups[0] == 1);
        self.inputs.group(input).iter().try_for_each(|meta| G::accepts(meta, self.names[input].name))
    }

    /// The data of an input, for a shape function that reads it.
    pub fn read<G: InputGroup<'a>>(&self, input: usize) -> Result<G> {
        self.accepts::<G>(input)?;
        G::read(Grouped { items: self.data, groups: self.inputs.groups }.group(input))
    }

    pub(super) fn require_dense(&self) -> Result<()> {
        let mut inputs = self.names.iter().enumerate();
        inputs.try_for_each(|(at, input)| {
            self.inputs.group(at).iter().try_for_each(|meta| meta.require_dense(input.name))
        })
    }
}

/// The error for two inputs, each with its name, whose dtypes differ.
pub(crate) fn mixed([(first, a), (second, b)]: [(&str, &Abstract); 2]) -> Error {
    let (lower, dtype) = if a.dtype.is_below(b.dtype) { (first, b.dtype) } else { (second, a.dtype) };
    error!(Type, "`{first}` is {a} but `{second}` is {b}; their dtypes must be the same, so cast `{lower}` to {dtype}")
}

/// The inputs for which a function of `#[forward]` stands in for the forward pass.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Complex,
    Half,
}

/// What a call has to do with a storage dtype, if a plan may leave out a round trip through that.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Packing {
    /// It stores its inputs in one tensor.
    Packs,
    /// It gives back the one at this position.
    Unpacks(usize),
}

/// The error for a dtype outside the bound of a forward pass.
pub fn unsupported(dtype: DType, supported: &str) -> Error {
    error!(Type, "takes {supported}, not {dtype}")
}

pub(crate) type Kernel = Box<dyn Fn(&[&Array]) -> Result<Arrays> + Send + Sync>;

/// How a call is computed.
pub(crate) enum Bound {
    /// One loop over the broadcast inputs.
    Map(Arc<dyn TileLoop>),
    /// One loop over whole rows along the last axis. The shape has one element for each of them.
    Rows(Arc<dyn TileLoop>, Shape),
    /// A sum down to this shape, which has the input's rank, divided by this number before it is rounded.
    Sum(Shape, f64),
    /// The first input itself.
    Alias,
    /// The first input, with which nothing that is computed from it is shared.
    Fence,
    /// The first input, stretched to the shape of the result.
    Broadcast(Kernel),
    /// A rearrangement that costs next to nothing. If it is one of elements, each result has its view of the first input.
    View(Kernel, Vec<View>),
    Kernel(Kernel),
    /// The primitive's composition, from which the outputs follow too.
    Composition,
}

/// A forward pass with the abstracts of its outputs.
#[doc(hidden)]
pub struct Binding {
    pub(crate) outputs: Abstracts,
    pub(crate) bound: Bound,
    /// The function behind a kernel that writes into outputs which it is given.
    pub(crate) writer: Option<Writer>,
    /// Whether that may be given its first input as its output.
    pub(crate) updates_first: bool,
    /// Its name in the profile, if that is not the primitive's.
    pub(crate) label: Option<&'static str>,
    /// The loop or branch that its kernel runs. Only plans know what that is.
    pub(crate) flow: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) packing: Option<Packing>,
}

/// A user's kernel for fixed dtypes. Unlike a closure, it brings no code but its own.
pub type Run = fn(&dyn Any, KernelCall<'_>) -> Result<()>;

/// The primitive that a [`Run`], an extra or a typed rule is for.
#[inline]
pub fn bound_primitive<P: Any>(primitive: &dyn Any) -> &P {
    primitive.downcast_ref().expect("a function is given only its own primitive")
}

pub(crate) type Writer = Arc<dyn Fn(KernelCall<'_>) -> Result<()> + Send + Sync>;

impl Binding {
    pub(crate) fn of(outputs: Abstracts, bound: Bound) -> Self {
        Self { outputs, bound, writer: None, updates_first: false, label: None, flow: None, packing: None }
    }

    pub(crate) fn new(output: Abstract, bound: Bound) -> Self {
        Self::of(std::iter::once(output).collect(), bound)
    }

    pub(crate) fn labelled(self, label: &'static str) -> Self {
        Self { label: Some(label), ..self }
    }

    pub fn composition() -> Self {
        Self::of(Abstracts::new(), Bound::Composition)
    }

    #[inline(always)]
    pub fn map<A: Operands, R: Storable>(
        signature: &Signature<'_>,
        function: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::mapping(signature, A::DTYPES, &[R::STORED_AS], tile_loop(function))
    }

    pub fn map_to_several<A: Operands, R: Operands>(
        signature: &Signature<'_>,
        function: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::mapping(signature, A::DTYPES, R::DTYPES, loop_of_several(function))
    }

    pub(crate) fn mapping(
        signature: &Signature<'_>,
        dtypes: &[DType],
        results: &[DType],
        tiles: Box<dyn TileLoop>,
    ) -> Result<Self> {
        let mut shape = Shape::default();
        for ((meta, input), &dtype) in signature.inputs.items.iter().zip(signature.names).zip(dtypes) {
            super::kernel::require_dtype(meta, input.name, dtype)?;
            shape = shape.broadcast(&meta.shape)?;
        }
        let outputs = results.iter().map(|&dtype| Abstract::new(dtype, &shape)).collect();
        Ok(Self::of(outputs, Bound::Map(tiles.into())))
    }

    /// `rearrange` runs only here, so the outputs are always what was inferred.
    pub fn view(signature: &Signature<'_>, rearrange: &dyn Fn(View) -> Result<Vec<View>>) -> Result<Self> {
        signature.require_dense()?;
        let input = signature.inputs.items.first().ok_or_else(|| error!(Type, "a view needs a tensor"))?.clone();
        let whole = View::contiguous(&input.shape);
        let views = rearrange(whole.clone())?;
        ensure!(!views.iter().any(View::needs_copy), General, "a view must reshape before it rearranges");
        ensure!(views.iter().all(|view| view.lies_within(&whole)), General, "a view of another tensor");
        if matches!(&views[..], [only] if *only.shape() == input.shape && only.strides() == whole.strides()) {
            return Ok(Self::new(input, Bound::Alias));
        }
        let stretches = matches!(&views[..], [only] if whole.clone().broadcast(only.shape()).is_ok_and(|all| all.strides() == only.strides()));
        let (outputs, kept) = (views.iter().map(|view| input.with_shape(view.shape())).collect(), views.clone());
        let window =
            |view: &View| Some((input.with_shape(view.shape()), view.start_if_contiguous()? * input.dtype.size()));
        let windows: Option<Vec<_>> = views.iter().map(window).collect();
        let run = move |inputs: &[&Array]| {
            require_planned(std::slice::from_ref(&input), inputs)?;
            if let Some(windows) =
                windows.as_ref().filter(|_| inputs[0].is_contiguous() && !inputs[0].is_stored_as_zeros())
            {
                // SAFETY: each view was found to lie within a contiguous array of this abstract.
                let window = |(meta, start): &(Abstract, usize)| unsafe {
                    inputs[0].window(meta.clone(), inputs[0].data().add(*start))
                };
                return Ok(windows.iter().map(window).collect());
            }
            let outside = || error!(General, "a view of another tensor");
            let of = |source: &Array| views.iter().map(|view| source.rearranged(view)).collect::<Option<Arrays>>();
            of(inputs[0]).map_or_else(|| of(&inputs[0].to_contiguous()?).ok_or_else(outside), Ok)
        };
        Ok(Self::of(
            outputs,
            if stretches { Bound::Broadcast(Box::new(run)) } else { Bound::View(Box::new(run), kept) },
        ))
    }

    /// `run` gets the `primitive`, if it needs one.
    pub fn kernel(signature: &Signature<'_>, outputs: Vec<Abstract>, primitive: Option<&dyn Erased>, run: Run) -> Self {
        let (outputs, groups) = (Abstracts::from(outputs), signature.inputs.groups.to_vec());
        let primitive: Arc<dyn Any + Send + Sync> = primitive.map_or(Arc::new(()), |primitive| primitive.shared());
        let kernel: Writer = Arc::new(move |call| run(&*primitive, call));
        let writer = Some(kernel.clone());
        let (planned, metas) = (signature.inputs.items.to_vec(), outputs.clone());
        let run = move |inputs: &[&Array]| {
            require_planned(&planned, inputs)?;
            let results = metas.iter().map(Array::unfilled).collect::<Result<Arrays>>()?;
            kernel(KernelCall::new(Grouped { items: inputs, groups: &groups }, &results))?;
            Ok(results)
        };
        let updates_first = signature.updates_first.get() && outputs[..] == signature.inputs.items[..1];
        Self { writer, updates_first, ..Self::of(outputs, Bound::Kernel(Box::new(run))) }
    }
}

/// A forward pass trusts what `infer` saw, even if a user's function has changed its answer since.
#[inline]
fn require_planned(planned: &[Abstract], inputs: &[&Array]) -> Result<()> {
    let fits = inputs.len() >= planned.len() && planned.iter().zip(inputs).all(|(meta, input)| meta == input.meta());
    ensure!(fits, General, "the inputs differ from those that were planned for");
    Ok(())
}
