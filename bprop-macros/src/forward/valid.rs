//! Refuses the forward passes that are wrong whatever the primitive declares.

use syn::{Error, Result, ReturnType, Type};

use super::ast::{Forward, Function, Pass, is_output};
use crate::syntax::{Arity, Parameter, is_named, is_reference, ungrouped};

const MAX_ELEMENT_INPUTS: usize = 6;
const MAX_ELEMENT_OPERANDS: usize = 9;

pub fn check(forward: &Forward) -> Result<()> {
    match &forward.pass {
        Pass::Element { element, output_dtype } => check_element(element, output_dtype.as_ref()),
        Pass::Compose(compose) => check_returning(compose, "Node"),
        Pass::View(view) => check_view(view),
        Pass::Summation(summation) => check_summation(summation),
        Pass::Rows(kernel) => check_row_kernel(kernel),
        Pass::Kernel { infer, kernel, rows } => {
            check_returning(infer, "Abstract")?;
            check_kernel(kernel)?;
            rows.iter()
                .try_for_each(|rows| check_returning(&rows.condition, "bool").and(check_row_kernel(&rows.kernel)))
        }
        Pass::Handover(handover) => check_handing_on(handover, "Handover"),
        Pass::Arrays { infer, kernel, handover } => {
            handover.iter().try_for_each(|handover| check_handing_on(handover, "Handover"))?;
            match infer {
                Some(infer) => check_returning(infer, "Abstract").and(check_returning(kernel, "Result<Array>")),
                None => check_handing_on(kernel, "Result<()>"),
            }
        }
    }?;
    forward.meaning.iter().try_for_each(|compose| check_returning(compose, "Node"))?;
    forward.variants.iter().try_for_each(|(_, variant)| check_returning(variant, "Node"))?;
    forward.validate.iter().try_for_each(|validate| check_returning(validate, "Result<()>"))?;
    forward.tangent.iter().try_for_each(check_tangent)?;
    forward.contracted_axes.iter().try_for_each(|axes| check_returning(axes, "[i64; 2]"))?;
    forward.bucket.iter().try_for_each(|bucket| check_returning(bucket, "Result<Vec<Tensor>>"))?;
    forward.samples.iter().try_for_each(|samples| {
        check_returning(samples, "Vec<Sample>")?;
        if samples.signature.inputs.is_empty() {
            return Ok(());
        }
        Err(Error::new_spanned(&samples.signature.inputs, "write `fn samples() -> Vec<Sample>`, with no parameters"))
    })
}

fn refuse(function: &Function, message: impl std::fmt::Display) -> Result<()> {
    Err(Error::new(function.signature.ident.span(), message))
}

fn check_qualifiers(Function { signature, .. }: &Function) -> Result<()> {
    if let Some(token) = &signature.asyncness {
        return Err(Error::new_spanned(token, "a forward pass cannot wait; remove `async`"));
    }
    if let syn::Safety::Unsafe(token) = &signature.safety {
        return Err(Error::new_spanned(token, "remove `unsafe`, and write an `unsafe` block in the body"));
    }
    match signature.generics.const_params().next() {
        Some(parameter) => Err(Error::new_spanned(parameter, "remove this parameter, and make it an attribute")),
        None => Ok(()),
    }
}

fn check_has_result(function: &Function, returned: &str) -> Result<()> {
    match function.signature.output {
        ReturnType::Default => {
            refuse(function, format_args!("`{}` returns a value: add `-> {returned}`", function.signature.ident))
        }
        ReturnType::Type(..) => Ok(()),
    }
}

/// Checks a function that serves every dtype at once.
fn check_returning(function: &Function, returned: &str) -> Result<()> {
    check_qualifiers(function)?;
    if !function.dtypes.is_empty() {
        let message = format!("`{}` is the same for every dtype; remove its type parameters", function.signature.ident);
        return Err(Error::new_spanned(&function.signature.generics, message));
    }
    check_has_result(function, returned)
}

fn check_element(element: &Function, output_dtype: Option<&Function>) -> Result<()> {
    check_qualifiers(element)?;
    check_has_result(element, "T")?;
    if !(1..=MAX_ELEMENT_INPUTS).contains(&element.parameters.len()) {
        let message =
            format!("`element` takes 1 to {MAX_ELEMENT_INPUTS} inputs; for others, write `infer` and `kernel`");
        return refuse(element, message);
    }
    let is_single = |ty: &Type| Arity::of(ty) == Arity::One && !is_reference(ty);
    if let Some(parameter) = element.parameters.iter().find(|parameter| !is_single(&parameter.ty)) {
        let message = "`element` takes one element of each input by value: write a type such as `T` or `bool`";
        return Err(Error::new_spanned(&parameter.ty, message));
    }
    if let ReturnType::Type(_, ty) = &element.signature.output {
        let results = element.results();
        if results.iter().any(|ty| !is_single(ty) || matches!(ungrouped(ty), Type::Tuple(_)) || is_named(ty, "Result"))
        {
            let message = "`element` returns `T` or a tuple such as `(T, T)`; to fail, write `infer` and `kernel`";
            return Err(Error::new_spanned(ty, message));
        }
        if element.parameters.len() + results.len() > MAX_ELEMENT_OPERANDS {
            let message = format!("`element` has at most {MAX_ELEMENT_OPERANDS} inputs and outputs in all");
            return Err(Error::new_spanned(ty, format!("{message}; for more, write `infer` and `kernel`")));
        }
    }
    let mut open = element.dtypes.iter().filter(|dtype| dtype.positions_in(&element.parameters).is_empty());
    match (open.next(), open.next(), output_dtype) {
        (_, Some(second), _) => {
            Err(Error::new(second.ident.span(), "only one type parameter can be the output's; give this one an input"))
        }
        (Some(dtype), _, None) => {
            let message = format!("no input has type `{}`: add `fn output_dtype(&self) -> DType`", dtype.ident);
            Err(Error::new(dtype.ident.span(), message))
        }
        (None, _, Some(unused)) => refuse(unused, "the inputs decide every type of `element`; remove `output_dtype`"),
        (_, _, Some(function)) if !function.parameters.is_empty() => {
            refuse(function, "write `fn output_dtype(&self) -> DType`, with no inputs")
        }
        (_, _, function) => function.map_or(Ok(()), |function| check_returning(function, "DType")),
    }
}

fn check_view(view: &Function) -> Result<()> {
    check_returning(view, "View")?;
    if view.parameters.len() != 1 {
        return refuse(view, "`view` takes the first input alone: write `fn view(&self, x: View) -> View`");
    }
    Ok(())
}

fn check_summation(summation: &Function) -> Result<()> {
    check_returning(summation, "Summation")?;
    match &summation.parameters[..] {
        [only] if Arity::of(&only.ty) == Arity::One => Ok(()),
        _ => refuse(summation, "a sum has one input: write `fn summation(&self, x: &Abstract) -> Summation`"),
    }
}

/// Checks a function of a primitive whose result may be its first input.
fn check_handing_on(function: &Function, returned: &str) -> Result<()> {
    check_returning(function, returned)?;
    match function.parameters.first() {
        Some(first) if Arity::of(&first.ty) == Arity::One => Ok(()),
        _ => refuse(function, "this hands on the first input, which must be one tensor"),
    }
}

fn check_row_kernel(kernel: &Function) -> Result<()> {
    check_qualifiers(kernel)?;
    let (inputs, rest) = kernel.parameters.split_at(kernel.row_inputs().len());
    let is_slice = |parameter: &Parameter, is_mutable: bool| {
        matches!(ungrouped(&parameter.ty), Type::Reference(reference)
            if reference.mutability.is_some() == is_mutable && matches!(ungrouped(&reference.elem), Type::Slice(_)))
    };
    let fits = (1..=MAX_ELEMENT_INPUTS).contains(&inputs.len())
        && inputs.iter().all(|input| is_slice(input, false))
        && matches!(rest, [output, length] if is_slice(output, true) && is_named(&length.ty, "usize"))
        && kernel.dtypes.len() <= 1
        && matches!(kernel.signature.output, ReturnType::Default);
    if fits {
        return Ok(());
    }
    let form = "fn row_kernel<T: Real>(x: &[T], y: &mut [T], length: usize)";
    refuse(kernel, format_args!("write `{form}`, with 1 to {MAX_ELEMENT_INPUTS} inputs of one dtype"))
}

fn check_kernel(kernel: &Function) -> Result<()> {
    check_qualifiers(kernel)?;
    if let Some(Parameter { ty, .. }) = kernel.parameters.iter().find(|parameter| is_reference(&parameter.ty)) {
        let message = "write `In<T>` for an input and `Out<T>` for an output; both dereference to slices";
        return Err(Error::new_spanned(ty, message));
    }
    let (inputs, outputs) = kernel.split_outputs();
    if outputs.is_empty() {
        return refuse(kernel, "a kernel writes into its outputs: add a last parameter such as `mut y: Out<T>`");
    }
    if let Some(late) = outputs.iter().find(|parameter| !is_output(parameter)) {
        return Err(Error::new(late.ident.span(), format!("move the input `{}` before the outputs", late.ident)));
    }
    match kernel.dtypes.iter().find(|dtype| [inputs, outputs].iter().all(|side| dtype.positions_in(side).is_empty())) {
        Some(dtype) => Err(Error::new(dtype.ident.span(), "no input or output has elements of this type; remove it")),
        None => Ok(()),
    }
}

fn check_tangent(tangent: &Function) -> Result<()> {
    check_returning(tangent, "Node")?;
    let (inputs, tangents) = tangent.parameters.split_at(tangent.parameters.len() / 2);
    if inputs.len() != tangents.len() {
        return refuse(tangent, "`tangent` takes every input and then a tangent for each, as in `(x, y, dx, dy)`");
    }
    match inputs.iter().zip(tangents).find(|(input, tangent)| Arity::of(&input.ty) != Arity::of(&tangent.ty)) {
        Some((input, tangent)) => {
            Err(Error::new_spanned(&tangent.ty, format!("give this tangent the type of its input, `{}`", input.ident)))
        }
        None => Ok(()),
    }
}
