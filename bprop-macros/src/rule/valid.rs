//! Refuses the rules that are wrong whatever their primitive is.

use syn::{Error, Result, ReturnType, Signature, Type};

use super::ast::{Options, Request, Rule};
use crate::syntax::{Parameter, ungrouped};

pub fn check(rule: &Rule) -> Result<()> {
    check_options(&rule.options)?;
    check_signature(&rule.function.sig)?;
    rule.requests.iter().try_for_each(check_request)
}

fn check_options(options: &Options) -> Result<()> {
    let exclusive = options.placements.iter().find(|placement| *placement == "replace" || *placement == "scoped");
    let Some(exclusive) = exclusive else { return Ok(()) };
    match options.placements.iter().find(|other| *other != exclusive) {
        Some(other) => Err(Error::new(other.span(), format!("`{other}` cannot go with `{exclusive}`; keep one"))),
        None => Ok(()),
    }
}

fn check_signature(signature: &Signature) -> Result<()> {
    if let Some(token) = &signature.asyncness {
        return Err(Error::new_spanned(token, "a rule only builds a graph, so it cannot wait; remove `async`"));
    }
    if let syn::Safety::Unsafe(token) = &signature.safety {
        return Err(Error::new_spanned(token, "a rule cannot be unsafe to call; remove `unsafe`"));
    }
    if !signature.generics.params.is_empty() {
        let message = "a rule cannot be generic; write `Node`, which serves every dtype";
        return Err(Error::new_spanned(&signature.generics, message));
    }
    if matches!(signature.output, ReturnType::Default) {
        return Err(Error::new(signature.ident.span(), "a rule returns its gradients: add `-> Grads`"));
    }
    Ok(())
}

fn check_request(request: &Request) -> Result<()> {
    let (Request::Builder(ty) | Request::Named(Parameter { ty, .. })) = request;
    let problem = match (request, ungrouped(ty)) {
        (Request::Builder(_), Type::Reference(reference)) if reference.mutability.is_none() => return Ok(()),
        (Request::Builder(_), _) => "the builder is shared: write `&Builder`",
        (_, Type::ImplTrait(_)) => "a rule cannot be generic; write `Node`, which serves every dtype",
        (_, Type::Reference(reference)) if reference.mutability.is_some() => {
            "a rule cannot change what it is given; remove `&mut`, and write `mut` before the name"
        }
        _ => return Ok(()),
    };
    Err(Error::new_spanned(ty, problem))
}
