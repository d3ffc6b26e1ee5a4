//! What `#[primitive]` and `#[derive(Attribute)]` make of a struct.

use bprop::prelude::*;
use bprop::{Argument, AttributeValue, DynPrimitive, ErrorKind};

use crate::{assert_error, values};

#[derive(Attribute, Clone, Copy, Debug, PartialEq)]
enum Order {
    ScaleFirst,
    #[attribute(name = "SHIFT")]
    ShiftFirst,
}

/// Scales and shifts.
///
/// In either order.
#[primitive(
    inputs(x),
    methods(affine(scale), shifted_first(scale, shift, order = Order::ShiftFirst), twice(scale = 2.0))
)]
struct Affine {
    /// The factor.
    scale: f64,
    #[default(1)]
    shift: i64,
    #[default(Order::ScaleFirst)]
    order: Order,
}

#[forward]
impl Affine {
    fn element<T: Real>(&self, x: T) -> T {
        let (scale, shift) = (T::of(self.scale), T::of_integer(self.shift));
        if self.order == Order::ScaleFirst { x * scale + shift } else { (x + shift) * scale }
    }
}

#[primitive(inputs(x, r#in?, rest..), outputs(first, second), no_grad(rest), name = "_Renamed")]
struct EveryKind {
    #[default("plain")]
    r#type: String,
    #[default([1, 2])]
    axes: Vec<i64>,
    #[default([3, 4])]
    window: [usize; 2],
    #[default(None)]
    limit: Option<f64>,
    #[default(DType::F32)]
    dtype: DType,
}

#[forward]
impl EveryKind {
    fn compose(x: Node, r#in: Option<Node>, rest: &[Node]) -> (Node, Node) {
        (x * rest.len() as f64, r#in.unwrap_or(x))
    }
}

macro_rules! constant_multiple {
    ($name:ident, $rule:literal, $input:ident, $factor:expr) => {
        #[primitive(inputs($input), linear($input))]
        struct $name;

        #[forward]
        impl $name {
            fn element<T: Real>($input: T) -> T {
                $input * T::of($factor)
            }
        }

        #[bprop($rule)]
        fn rule(_x: Node, dout: Node) -> Grads {
            Grads { $input: dout * $factor }
        }
    };
}
constant_multiple!(TimesSeven, "TimesSeven", x, 7.0);

#[test]
fn the_declaration_holds_names_defaults_and_docs() -> Result<()> {
    let affine = bprop::declaration("Affine")?;
    assert_eq!(affine.to_string(), r#"Affine(x; scale, shift=1, order="scale_first") -> y"#);
    assert_eq!(affine.doc(), "Scales and shifts.\n\nIn either order.");
    assert_eq!(affine.attributes()[0].doc(), "The factor.");
    assert_eq!((affine.module(), affine.location().file()), (module_path!(), file!()));
    assert_eq!(
        bprop::declaration("_Renamed")?.to_string(),
        r#"_Renamed(x, in?, rest...; type="plain", axes=[1, 2], window=[3, 4], limit=null, dtype="f32") -> first, second"#
    );
    Ok(())
}

#[test]
fn constructors_fill_in_the_defaults() {
    assert_eq!(format!("{:?}", Affine::new(2.0)), "Affine { scale: 2.0, shift: 1, order: ScaleFirst }");
    assert_eq!(EveryKind::default().axes, [1, 2]);
}

#[test]
fn methods_take_fix_or_default_each_attribute() {
    let x = Tensor::scalar(3.0);
    assert_eq!(values(&x.affine(10.0)), [31.0]);
    assert_eq!(values(&x.shifted_first(10.0, 2)), [50.0]);
    assert_eq!(values(&x.twice()), [7.0]);
}

#[test]
fn the_default_method_takes_every_other_input() {
    let x = Tensor::scalar(3.0);
    let (first, second) = x.every_kind(5.0, [&x, &x]);
    assert_eq!((values(&first), values(&second)), (vec![6.0], vec![5.0]));
}

#[test]
fn a_call_by_name_reads_the_same_attributes() -> Result<()> {
    let named = |order: &str| {
        DynPrimitive::new(
            "Affine",
            &[("scale", AttributeValue::Int(10)), ("order", AttributeValue::Text(order.into()))],
        )
    };
    let outputs = named("SHIFT")?.call::<Tensor>(&[Argument::One(Tensor::scalar(3.0))])?;
    assert_eq!(values(&outputs[0]), [40.0]);
    assert_error(&named("shift_first").err().unwrap(), ErrorKind::Value, "Affine", r#"["scale_first", "SHIFT"]"#);
    assert_error(&DynPrimitive::new("Affine", &[]).err().unwrap(), ErrorKind::Type, "Affine", "`scale` is required");
    Ok(())
}

#[test]
fn a_macro_of_the_users_can_declare_a_primitive() -> Result<()> {
    assert_eq!(values(&Tensor::scalar(2.0).times_seven()), [14.0]);
    bprop::check(TimesSeven)
}
