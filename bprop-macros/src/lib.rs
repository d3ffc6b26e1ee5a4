//! The attribute and derive macros of bprop. Use them through the `bprop` crate.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// One mistake gives one error. A refused `#[primitive]` or `#[bprop]` leaves only its `compile_error!`, after which
// rustc is silent about the names that the module lacks. The other macros leave a stub of their trait's `impl`.

mod attribute;
mod forward;
mod primitive;
mod rule;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

/// Declares a primitive: a struct whose fields are its attributes. [`#[forward]`](macro@forward) gives its forward
/// pass.
///
/// ```
/// # use bprop::prelude::*;
/// # #[forward]
/// # impl Snake { fn compose(x: Node) -> Node { x } }
/// /// `x + sin²(alpha x) / alpha`
/// #[primitive(inputs(x))]
/// struct Snake {
///     #[default(1.0)]
///     alpha: f64,
/// }
/// ```
///
/// | Option | Meaning |
/// | --- | --- |
/// | `inputs(x, b?, xs..)` | Required. One tensor, an optional one, a tuple of any length. |
/// | `outputs(y, z)`, `outputs(ys..)` | Up to six outputs, or one tuple. The default is `outputs(y)`. |
/// | `no_grad(indices)` | Inputs that have no gradient. |
/// | `linear(a, b)` | Inputs in which all outputs are jointly linear. Repeat it for each such set. |
/// | `broadcasts` | A gradient with the output's shape is summed back to its input's. Implied by `element`. |
/// | `effects` | The forward pass has side effects, so calls are never merged, reordered or dropped. |
/// | `side_effect_backprop` | The rule has side effects. |
/// | `neutral(y)` | Of two inputs, a zero `y` leaves the other as the result. |
/// | `separable(x)` | The kernel may be run on a band of `x` along its first axis, for that band of its output. |
/// | `instruction(mul)` | For floats, the element function is this one operation: `add`, `sub`, `mul`, `div`, `neg`, `sqrt`, `square` or `reciprocal`. |
/// | `batch(stack(x), axes(axis))` | Under `vmap` the kernel takes `x` with a new first axis. Other parts are `fold`, `shapes` and `with`. |
/// | `adds_to_output` | The kernel only adds to its one `Out`, which may then be a sum of gradients in place of zeros. |
/// | `row_sparse_dout` | The rule takes a row-sparse `dout` as it is. Other rules get it made dense. |
/// | `sparse_inputs` | Inputs may be sparse tensors, which `compose` takes apart. Other primitives refuse them. |
/// | `collective` | Other processes wait for the rule, so it runs on zeros even if no gradient arrives. |
/// | `domain(x = 0.1..3.0)` | Where the checker samples an input of an element-wise primitive. |
/// | `methods(m(a, b = 1), n())` | Methods of tensors and nodes. `m` takes the attribute `a` and fixes `b`. |
/// | `name = "Other"` | The name in the registry, if it is not the struct's. |
///
/// The struct gets `Clone`, `Debug` and `Primitive`. It gets `Default` if every field has a `#[default(value)]`, and
/// `new`, which takes the other fields, if only some have.
///
/// The methods are in a trait named after the struct, here `SnakeExt`. Each takes the first input as `self`, then the
/// other inputs, then its attributes. Without `methods`, there is one, with the struct's name in snake case, which
/// takes the attributes that have no default. There is none if the first input is a tuple.
#[proc_macro_attribute]
pub fn primitive(options: TokenStream, item: TokenStream) -> TokenStream {
    primitive::expand(options.into(), parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// Gives a primitive its forward pass.
///
/// ```
/// # use bprop::prelude::*;
/// # #[primitive(inputs(x))]
/// # struct Snake { alpha: f64 }
/// #[forward]
/// impl Snake {
///     fn element<T: Real>(&self, x: T) -> T {
///         x + (x * T::of(self.alpha)).sin().square() / T::of(self.alpha)
///     }
/// }
/// ```
///
/// The block holds one of these. Parameters are the declared inputs, by name and in order, and `&self` is optional.
///
/// - `fn element<T: Real>(&self, x: T, mask: bool) -> T` computes one element from up to six broadcast inputs. The
///   bound, `Real`, `Number`, `Element`, `Field`, `Half` or `Storable`, says which dtypes it takes, and with `Real` an
///   input may be a `Complex<T>`. A 16-bit float that it does not take is widened to `f32`. A type parameter that no input has is chosen
///   by `fn output_dtype(&self) -> DType`.
/// - `fn compose(&self, x: Node, b: Option<Node>, xs: Vec<Node>) -> Node` applies other primitives.
/// - `fn view(&self, x: View) -> View` rearranges the first input without a copy.
/// - `fn infer(&self, x: &Abstract, b: Option<&Abstract>, xs: &[Abstract]) -> Abstract` describes the outputs, and
///   `fn kernel<T: Real>(&self, x: In<T>, b: Option<In<T>>, xs: Vec<In<T>>, y: Out<T>)` writes them. A kernel reads
///   `In`, `ArrayView`, `Indices`, `Tensor` or `Residual`, and writes `Out`, `Unfilled`, `ArrayViewMut` or
///   `ResidualSlot`. If a shape depends on an input's data, `infer` takes that input as a kernel would.
/// - `fn summation(&self, x: &Abstract) -> Summation` says that the primitive is the sum of its one input over some
///   axes. It is computed, and fused, as `ReduceSum` is.
/// - `fn row_kernel<T: Real>(&self, x: &[T], y: &mut [T], length: usize)` writes whole rows along the last axis, from
///   the same rows of up to six inputs of one dtype and shape. It fuses with its neighbours. Beside `infer` and
///   `kernel`, `fn uses_row_kernel(&self, x: &Abstract) -> bool` picks the calls that it computes in their place.
/// - `fn infer` and `fn array_kernel(&self, x: &Array, b: Option<&Array>, xs: &[&Array]) -> Array` take and return whole
///   arrays, which may be sparse or parameters: see `bprop::v2::kernel::arrays`. Without `infer` the result is the first
///   input, and `array_kernel` returns `Result<()>`.
/// - `fn handover(&self, x: &Abstract) -> Handover`, alone or beside `array_kernel`, says that a call computes nothing.
///
/// Several outputs are a tuple or a `Vec`. `compose`, `view`, `infer`, `kernel`, `summation` and `array_kernel` may
/// return a `Result`.
///
/// These may stand beside any of them:
///
/// - `fn validate(&self, x: &Abstract) -> Result<()>` refuses a call before anything else runs.
/// - A function like `compose`, of any name and marked `#[complex]` or `#[half]`, computes the calls in those dtypes.
/// - `fn tangent(&self, x: Node, dx: Node) -> Node` is the forward derivative, for a rule that is not linear in
///   `dout`. It takes every input, and then a tangent for each.
/// - `fn contracted_axes(&self) -> [i64; 2]` says that the primitive is a product of its two inputs, summed over this
///   axis of each. The optimiser may then compute a sum of such calls as one call on joined inputs.
/// - `fn bucket(&self, xs: &[Tensor]) -> Result<Vec<Tensor>>` makes several calls of a primitive with `effects`, one
///   input and one output, in order and at once. A compiled program then hands it runs of small calls of one dtype.
/// - `fn samples() -> Vec<Sample>` lists the calls on which the checker tests the rule.
#[proc_macro_attribute]
pub fn forward(options: TokenStream, item: TokenStream) -> TokenStream {
    forward::expand(options.into(), parse_macro_input!(item)).into()
}

/// Registers a function as the gradient rule of a primitive.
///
/// ```
/// # use bprop::prelude::*;
/// # #[primitive(inputs(x))]
/// # struct Snake { alpha: f64 }
/// # #[forward]
/// # impl Snake { fn compose(x: Node) -> Node { x } }
/// # #[primitive(inputs(x))]
/// # struct Sin;
/// # #[forward]
/// # impl Sin { fn element<T: Real>(x: T) -> T { x.sin() } }
/// #[bprop("Snake")]
/// fn snake(x: Node, alpha: f64, dout: Node) -> Grads {
///     Grads { x: dout * (1.0 + (x * (2.0 * alpha)).sin()) }
/// }
/// ```
///
/// The string names the primitive's type, which must be in scope; a path works too. The function returns `Grads`, a
/// struct with a field for each input that has a gradient, or `Result<Grads>`. It asks for what it needs by name, in
/// any order:
///
/// | Parameter | Type |
/// | --- | --- |
/// | an input | `Node`; `Option<Node>` for `b?`; `Vec<Node>` or `&[Node]` for `xs..` |
/// | an attribute | the field's type, or a reference such as `&[i64]` or `&str` |
/// | `out`, `dout` | the output and its gradient: `Node`, a tuple of them, or `Many<Node>` for `ys..` |
/// | `primitive` | the whole struct |
/// | any name | `&Builder` |
///
/// | Option | The rule is |
/// | --- | --- |
/// | none, or `native` | the primitive's own |
/// | `fallback` | used when the policy passes over the native rule; `native, fallback` is both |
/// | `replace` | used instead of the primitive's other linked rules |
/// | `scoped` | not linked: the function becomes `fn() -> BpropHandle`, for `with_override` |
/// | `holomorphic` | right for complex numbers as it is written for real ones; the engine adds the conjugates |
/// | `complex` | right for complex numbers with its own conjugates; without either word it refuses them |
/// | `stand_in = f` | checked against the derivative of `f`, a `fn(&[Tensor]) -> Vec<Tensor>`, not the forward pass |
#[proc_macro_attribute]
pub fn bprop(options: TokenStream, item: TokenStream) -> TokenStream {
    rule::expand(options.into(), parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a struct or an enum a tree of tensors, which can be differentiated as a whole.
///
/// ```
/// # use bprop::prelude::*;
/// #[derive(Tree)]
/// struct Layer {
///     weight: Tensor,
///     #[tree(frozen)]
///     running_mean: Tensor,
///     #[tree(skip)]
///     stride: usize,
/// }
/// ```
///
/// The tensors in a `frozen` field get no gradient. A `skip` field holds no tensors; it is `Clone` and `PartialEq`,
/// and two trees have the same structure only if those fields are equal. Every other field is a tree.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(item: TokenStream) -> TokenStream {
    tree::expand(&parse_macro_input!(item)).into()
}

/// Lets an enum without fields be an attribute of a primitive.
///
/// ```
/// # use bprop::prelude::*;
/// #[derive(Attribute, Clone, Debug)]
/// enum Format {
///     ChannelsLast,
///     #[attribute(name = "NCHW")]
///     ChannelsFirst,
/// }
/// ```
///
/// Case files and calls by name spell a choice in snake case, as `"channels_last"`, unless it is renamed.
#[proc_macro_derive(Attribute, attributes(attribute))]
pub fn derive_attribute(item: TokenStream) -> TokenStream {
    attribute::expand(&parse_macro_input!(item)).into()
}
