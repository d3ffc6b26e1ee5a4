//! Refuses the declarations that cannot be expanded.

use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, Path, Result, Token};

use super::ast::{MAX_METHOD_INPUTS, Primitive};
use super::options::Method;
use crate::syntax::{Arity, name_of, unknown};

const MAX_OUTPUTS: usize = 6;
pub const RESERVED: [&str; 3] = ["out", "dout", "primitive"];

pub fn check(primitive: &Primitive) -> Result<()> {
    check_struct(primitive)?;
    check_names(primitive)?;
    check_outputs(primitive)?;
    check_input_options(primitive)?;
    let methods = primitive.options.methods.as_deref().unwrap_or_default();
    distinct(methods.iter().map(|method| &method.ident))?;
    methods.iter().try_for_each(|method| check_method(primitive, method))
}

fn refuse<T>(ident: &Ident, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new(ident.span(), message))
}

fn check_struct(primitive: &Primitive) -> Result<()> {
    let item = &primitive.item;
    if !item.generics.params.is_empty() {
        let message = "a primitive cannot be generic; make the function in `#[forward]` generic over the dtype";
        return Err(Error::new_spanned(&item.generics, message));
    }
    let derives = item.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let lists =
        derives.filter_map(|derive| derive.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated).ok());
    let has_default = primitive.required_settings().is_empty();
    for name in lists.flatten().filter_map(|path| path.get_ident().cloned()) {
        if name == "Clone" || name == "Debug" || (name == "Default" && has_default) {
            return refuse(&name, format_args!("remove `{name}`: `#[primitive]` implements it"));
        }
    }
    Ok(())
}

fn distinct<'a>(idents: impl IntoIterator<Item = &'a Ident>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match idents.into_iter().find(|ident| !seen.insert(name_of(ident))) {
        Some(second) => refuse(second, format_args!("`{second}` is named twice; rename or remove one")),
        None => Ok(()),
    }
}

fn check_names(primitive: &Primitive) -> Result<()> {
    let inputs = primitive.inputs.iter().map(|input| &input.ident);
    let names = inputs.chain(primitive.fields.iter().map(|field| &field.ident));
    if let Some(name) = names.clone().find(|name| RESERVED.iter().any(|reserved| name == reserved)) {
        return refuse(name, format_args!("`{name}` has a meaning of its own in a rule; choose another name"));
    }
    distinct(names)
}

fn check_outputs(primitive: &Primitive) -> Result<()> {
    let outputs = &primitive.outputs;
    for (position, output) in outputs.iter().enumerate() {
        let problem = match output.arity {
            Arity::Optional => "an output cannot be optional; remove the `?`".to_owned(),
            Arity::Tuple if outputs.len() > 1 => "a tuple must be the only output: write `outputs(ys..)`".to_owned(),
            _ if position == MAX_OUTPUTS => format!("at most {MAX_OUTPUTS} outputs have names: write `outputs(ys..)`"),
            _ => continue,
        };
        return refuse(&output.ident, problem);
    }
    distinct(outputs.iter().map(|output| &output.ident))
}

fn check_input_options(primitive: &Primitive) -> Result<()> {
    let options = &primitive.options;
    let names: Vec<_> = primitive.inputs.iter().map(|input| name_of(&input.ident)).collect();
    let with_domain: Vec<_> = options.domains.iter().map(|domain| domain.ident.clone()).collect();
    let attributes: Vec<_> = primitive.fields.iter().map(|field| name_of(&field.ident)).collect();
    let mut moved = options.batch.iter().flat_map(|batch| batch.axes.iter().chain(&batch.shapes));
    if let Some(stranger) = moved.find(|ident| !attributes.contains(&name_of(ident))) {
        return Err(unknown("attribute", stranger, &attributes));
    }
    let batched = options.batch.iter().map(|batch| &batch.inputs);
    for list in options
        .linear
        .iter()
        .chain([&options.no_grad, &options.neutral, &options.separable, &with_domain])
        .chain(batched)
    {
        if let Some(stranger) = list.iter().find(|ident| !names.contains(&name_of(ident))) {
            return Err(unknown("input", stranger, &names));
        }
        distinct(list)?;
    }
    if let Some(first) = options.neutral.first()
        && !matches!(&primitive.inputs[..], [a, b] if a.arity == Arity::One && b.arity == Arity::One)
    {
        return Err(Error::new(first.span(), "`neutral` is for a primitive of two inputs; remove it"));
    }
    if let Some(second) = options.separable.get(1) {
        return refuse(second, "only one input is cut; remove this");
    }
    let instructions = ["add", "sub", "mul", "div", "neg", "sqrt", "square", "reciprocal"].map(String::from);
    match &options.instruction[..] {
        [_, second, ..] => {
            return Err(Error::new(second.span(), "an element function is one instruction; remove this"));
        }
        [only] if !instructions.contains(&name_of(only)) => return Err(unknown("instruction", only, &instructions)),
        _ => {}
    }
    let is_range = |value: &Expr| match value {
        Expr::Range(range) => range.start.is_some() && range.end.is_some(),
        other => !matches!(other, Expr::Lit(_) | Expr::Tuple(_) | Expr::Array(_)),
    };
    match options.domains.iter().find(|domain| !domain.value.as_ref().is_some_and(is_range)) {
        Some(domain) => refuse(&domain.ident, format_args!("a domain is a range: write `{} = 0.1..3.0`", domain.ident)),
        None => Ok(()),
    }
}

fn check_method(primitive: &Primitive, method: &Method) -> Result<()> {
    if !primitive.can_have_methods() {
        let needs = format!("a method needs a first input that is one tensor, and at most {MAX_METHOD_INPUTS} inputs");
        return refuse(&method.ident, format_args!("{needs}; remove it, and use `call`"));
    }
    let names: Vec<_> = primitive.fields.iter().map(|field| name_of(&field.ident)).collect();
    let listed = || method.settings.iter().map(|setting| &setting.ident);
    if let Some(stranger) = listed().find(|ident| !names.contains(&name_of(ident))) {
        return Err(unknown("attribute", stranger, &names));
    }
    distinct(listed())?;
    let mut required = primitive.required_settings().into_iter().map(|setting| name_of(&setting.ident));
    match required.find(|name| listed().all(|ident| name_of(ident) != *name)) {
        Some(name) => refuse(&method.ident, format_args!("`{name}` has no default: list `{name}` or `{name} = value`")),
        None => Ok(()),
    }
}
