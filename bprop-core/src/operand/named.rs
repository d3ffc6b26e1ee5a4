//! Calls of primitives that are chosen at run time.

use std::fmt::{self, Debug};
use std::sync::Arc;

use super::{Argument, Input, InputList, Many, Operand, Outputs, State, Tensor, call};
use crate::primitive::Erased;
use crate::util::CollectCold;
use crate::{AttributeValue, DType, Declaration, Result, declaration, ensure, error};

/// The most elements of a tensor that becomes an attribute. A view of any size is free, and a list is not.
const LONGEST_CONSTANT: usize = 1 << 20;

/// A primitive with its attributes, found by name.
///
/// ```
/// # use bprop::{Argument, AttributeValue, DynPrimitive, Tensor};
/// let sum = DynPrimitive::new("ReduceSum", &[("axis", AttributeValue::Int(0))])?;
/// let outputs = sum.call::<Tensor>(&[Argument::One(Tensor::from([1.0, 2.0]))])?;
/// assert_eq!(outputs[0].item::<f64>()?, 3.0);
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone)]
pub struct DynPrimitive {
    primitive: Arc<dyn Erased>,
    outputs: Option<usize>,
}

impl DynPrimitive {
    /// The linked primitive `name`. Attributes that are left out take their defaults.
    pub fn new(name: &str, attributes: &[(&str, AttributeValue)]) -> Result<Self> {
        Self::of(declaration(name)?, attributes)
    }

    fn of(declaration: &Declaration, attributes: &[(&str, AttributeValue)]) -> Result<Self> {
        let primitive = declaration.instantiate(attributes).map_err(|error| error.within(declaration.name, None))?;
        Ok(Self { primitive: primitive.into(), outputs: None })
    }

    /// States how many outputs a call has; another number is an error. Tracing needs this where the number depends
    /// on a shape that it does not know.
    pub fn with_outputs(self, count: usize) -> Self {
        Self { outputs: Some(count), ..self }
    }

    /// The name, inputs, attributes and outputs.
    pub fn declaration(&self) -> &'static Declaration {
        self.primitive.declared()
    }

    /// Applies the primitive to one argument for each declared input.
    pub fn call<V: Operand>(&self, arguments: &[Argument<impl Input<V>>]) -> Result<Many<V>> {
        let (arguments, mut list) = (Arguments(arguments), InputList::default());
        if let Some(other) = arguments.not_a_tensor() {
            return Err(error!(Type, "expected a tensor, found {other}").within(self.declaration().name, None));
        }
        Input::<V>::append(&arguments, &mut list);
        Ok(Many::from_results(Ok(call(&*self.primitive, &mut list, V::ALWAYS_TRACED, self.outputs, None)?)))
    }
}

/// One argument for each declared input.
pub(crate) struct Arguments<'a, T>(pub(crate) &'a [Argument<T>]);

impl<T> Arguments<'_, T> {
    fn not_a_tensor(&self) -> Option<&AttributeValue> {
        self.0.iter().find_map(|argument| match argument {
            Argument::Constant(AttributeValue::Int(_) | AttributeValue::Float(_) | AttributeValue::Bool(_)) => None,
            Argument::Constant(other) => Some(other),
            _ => None,
        })
    }
}

#[diagnostic::do_not_recommend]
impl<V, T: Input<V>> Input<V> for Arguments<'_, T> {
    fn append<'a>(&'a self, list: &mut InputList<'a>) {
        for argument in self.0 {
            match argument {
                Argument::One(one) => one.append(list),
                Argument::Constant(AttributeValue::Int(value)) => list.push_integer(*value),
                Argument::Constant(AttributeValue::Float(value)) => list.push_float(*value),
                Argument::Constant(AttributeValue::Bool(value)) => list.push_owned(Tensor::scalar(*value)),
                _ => list.splice(argument.as_slice()),
            }
        }
    }
}

impl Debug for DynPrimitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", crate::primitive::OpRef { primitive: &*self.primitive, groups: &[] })
    }
}

/// Calls the primitive `name`, as in `ExpandDims(x, 0)` or `Concat((a, b), 1)`.
///
/// Arguments past the declared inputs become its attributes, in their declared order: MindSpore's
/// `ConvertConstInputToAttr`. Each must be a constant, or a tensor of rank 0 or 1 whose data is known. A tensor of
/// floats never stands for integers.
pub fn call_named<V: Operand>(
    name: &str,
    arguments: &[Argument<V>],
    attributes: &[(&str, AttributeValue)],
) -> Result<Many<V>> {
    call_declared(declaration(name)?, arguments, attributes)
}

/// [`call_named`] for a primitive that has been found, or that the registry does not list.
pub fn call_declared<V: Operand>(
    declaration: &Declaration,
    arguments: &[Argument<V>],
    attributes: &[(&str, AttributeValue)],
) -> Result<Many<V>> {
    let is_monad = |argument: &&Argument<V>| matches!(argument, Argument::One(one) if one.meta().is_ok_and(|meta| meta.is_monad()));
    let (inputs, rest) = arguments.split_at(arguments.len().min(declaration.inputs.len()));
    let (monads, constants): (Vec<_>, Vec<_>) = rest.iter().partition(is_monad);
    let convert = || {
        ensure!(constants.len() <= declaration.attributes.len(), Type, "too many arguments for {declaration}");
        let named = declaration.attributes.iter().zip(constants);
        named.map(|(attribute, argument)| Ok((attribute.name, constant(attribute.name, argument)?))).collect_cold()
    };
    let converted: Vec<_> = convert().map_err(|error: crate::Error| error.within(declaration.name, None))?;
    let inputs: Vec<Argument<V>> = inputs.iter().chain(monads).cloned().collect_cold();
    DynPrimitive::of(declaration, &[&converted, attributes].concat())?.call(&inputs)
}

fn constant<V: Operand>(name: &str, argument: &Argument<V>) -> Result<AttributeValue> {
    let known = |operand: &V| {
        let tensor = operand.unwrapped().checked()?;
        let State::Concrete(array) = tensor.state() else {
            return Err(error!(
                Value,
                "`{name}` must be a constant, since shapes may depend on it, but is known only at run time"
            ));
        };
        ensure!(array.meta().rank() <= 1, Value, "`{name}` must be a scalar or a list, not {}", array.meta());
        let size = array.meta().size();
        ensure!(size <= LONGEST_CONSTANT, Value, "`{name}` has {size} elements, over the limit of {LONGEST_CONSTANT}");
        let mut values: Vec<_> = match array.meta().dtype {
            DType::Bool => array.to_vec()?.into_iter().map(AttributeValue::Bool).collect_cold(),
            DType::I32 | DType::I64 | DType::U8 | DType::I8 => {
                array.to_vec_of()?.into_iter().map(AttributeValue::Int).collect_cold()
            }
            DType::F32 | DType::F64 | DType::F16 | DType::BF16 | DType::C64 | DType::C128 => {
                array.to_vec_of()?.into_iter().map(AttributeValue::FloatElement).collect_cold()
            }
        };
        Ok(if array.meta().rank() == 0 { values.swap_remove(0) } else { AttributeValue::List(values) })
    };
    match argument {
        Argument::None => Ok(AttributeValue::Null),
        Argument::One(one) => known(one),
        Argument::Tuple(all) => all.iter().map(known).collect_cold::<Result<_>>().map(AttributeValue::List),
        Argument::Constant(value) => Ok(value.clone()),
    }
}
