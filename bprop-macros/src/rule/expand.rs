//! Expands a valid rule into the user's function, an adapter and a registration.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, ItemFn, Path, ReturnType, Type, Visibility, parse_quote, parse_quote_spanned};

use super::ast::{Options, Request, Rule};
use crate::syntax::{Parameter, at, ident_of, is_reference, keep_apart, source_location, submit};

pub fn rule(rule: Rule) -> TokenStream {
    let grads = associated(&rule.options.primitive, "Grads");
    let registration = registration(&rule, &grads);
    let mut function = with_grads(rule.function, &grads);
    if !rule.options.has("scoped") {
        let submission = submit(&format_ident!("REGISTRATION"));
        return quote! {
            #function

            const _: () = {
                #registration
                #submission
            };
        };
    }
    let docs: Vec<_> = function.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
    let (vis, ident) = (std::mem::replace(&mut function.vis, Visibility::Inherited), &function.sig.ident);
    quote! {
        #(#docs)*
        #vis fn #ident() -> ::bprop::BpropHandle {
            #function
            #registration
            REGISTRATION.handle()
        }
    }
}

/// Every token has the span of the primitive's name, so that a name that is no primitive is reported there, and once.
fn associated(primitive: &Path, name: &str) -> Type {
    let name = Ident::new(name, primitive.span());
    parse_quote_spanned!(primitive.span()=> <#primitive as ::bprop::Primitive>::#name)
}

struct ReplaceGrads<'a>(&'a Type);

impl VisitMut for ReplaceGrads<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.qself.is_none() && path.path.is_ident("Grads") => *ty = self.0.clone(),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

/// The user's function, in which `Grads` has a meaning.
fn with_grads(mut function: ItemFn, grads: &Type) -> ItemFn {
    ReplaceGrads(grads).visit_signature_mut(&mut function.sig);
    function.block.stmts.insert(0, parse_quote!(#[allow(dead_code)] type Grads = #grads;));
    function.attrs.push(parse_quote!(#[allow(clippy::too_many_arguments)]));
    keep_apart(&mut function.attrs);
    function
}

fn tiers(options: &Options) -> Vec<TokenStream> {
    let tiers = [
        (options.has("native") || options.placements.is_empty(), quote!(Native)),
        (options.has("fallback"), quote!(Fallback)),
        (options.has("replace"), quote!(Replace)),
    ];
    tiers.into_iter().filter(|(chosen, _)| *chosen).map(|(_, tier)| quote!(::bprop::__private::Tier::#tier)).collect()
}

fn registration(rule: &Rule, grads: &Type) -> TokenStream {
    let (primitive, tiers, location) = (&rule.options.primitive, tiers(&rule.options), source_location());
    let (declaration, adapter) = (associated(primitive, "declaration"), adapter(rule, grads));
    let stand_in = match &rule.options.stand_in {
        Some(function) => quote!(::core::option::Option::Some(#function)),
        None => quote!(::core::option::Option::None),
    };
    let on_complex = match &rule.options.on_complex {
        Some(word) if word == "holomorphic" => quote!(Holomorphic),
        Some(_) => quote!(Conjugates),
        None => quote!(Refuses),
    };
    quote! {
        #adapter

        static REGISTRATION: ::bprop::__private::Registration = ::bprop::__private::Registration {
            declaration: #declaration,
            tiers: &[#(#tiers),*],
            location: #location,
            rule: __adapter,
            stand_in: #stand_in,
            on_complex: ::bprop::__private::OnComplex::#on_complex,
            handle: ::std::sync::OnceLock::new(),
        };
    }
}

/// Hands the function what it asks for. Its names start with `__` so as not to hide the function.
fn adapter(rule: &Rule, grads: &Type) -> TokenStream {
    let (primitive, signature) = (&rule.options.primitive, &rule.function.sig);
    let (values, arguments): (Vec<_>, Vec<_>) = rule.requests.iter().enumerate().map(argument).unzip();
    let (ident, parameters) = (&signature.ident, associated(primitive, "__parameters"));
    let span = if let ReturnType::Type(_, ty) = &signature.output { ty.span() } else { ident.span() };
    let result = quote_spanned!(at(span)=> ::bprop::__private::RuleResult::<#grads>::into_result(__returned));
    quote! {
        fn __adapter(
            __builder: &::bprop::Builder,
        ) -> ::bprop::Result<::std::vec::Vec<::bprop::Argument<::bprop::Node>>> {
            let __parameters = #parameters(::bprop::__private::bound_primitive(__builder.__primitive()));
            #(#values)*
            let __returned = #ident(#(#arguments),*);
            #result
        }
    }
}

/// The statement that makes an argument, and the expression that passes it.
fn argument((position, request): (usize, &Request)) -> (TokenStream, TokenStream) {
    let Request::Named(parameter @ Parameter { ident, ty }) = request else { return (quote!(), quote!(__builder)) };
    let field = ident_of(&parameter.name(), ident.span()).unwrap_or_else(|| ident.clone());
    let (source, value) = (
        quote_spanned!(at(ident.span())=> __parameters.#field),
        format_ident!("__value_{position}", span = at(ty.span())),
    );
    let passed = match is_reference(ty) {
        true => quote_spanned!(at(ty.span())=> { let __borrowed = &#value; __borrowed }),
        false => quote_spanned!(at(ty.span())=> ::bprop::__private::PassedAs::<#ty>::pass(#value)),
    };
    (quote!(let #value = ::bprop::__private::Parameter::made(#source, __builder);), passed)
}
