//! Expands what makes a value of the primitive: `Default`, `new` and the methods on operands.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Expr, ExprLit, Lit, Visibility};

use super::ast::{Field, Primitive};
use super::options::{Method, Setting};
use crate::syntax::{is_named, name_of};

/// A default or fixed value, where a string literal may stand for a `String` and an array for a `Vec`.
pub fn attribute_value(field: &Field, value: &Expr) -> TokenStream {
    let ty = &field.ty;
    let converted = match value {
        Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) if is_named(ty, "String") => quote!((#value).into()),
        Expr::Array(_) | Expr::Repeat(_) if is_named(ty, "Vec") => quote!((#value).into()),
        _ => quote!(#value),
    };
    // A value of the wrong type then gives the same error at each use, which the compiler reports once.
    quote!({ let value: #ty = #converted; value })
}

/// These have no conversions, and a plain type gives better errors.
fn is_taken_plainly(field: &Field) -> bool {
    ["f64", "bool", "DType"].iter().any(|name| is_named(&field.ty, name))
}

fn parameters(primitive: &Primitive, settings: &[Setting]) -> Vec<TokenStream> {
    let open = settings.iter().filter(|setting| setting.value.is_none());
    let fields = open.filter_map(|setting| primitive.fields.iter().find(|field| sets(setting, field)));
    let parameter = |field @ Field { ident, ty, .. }: &Field| {
        if is_taken_plainly(field) { quote!(#ident: #ty) } else { quote!(#ident: impl ::bprop::IntoAttribute<#ty>) }
    };
    fields.map(parameter).collect()
}

fn sets(setting: &Setting, field: &Field) -> bool {
    name_of(&setting.ident) == name_of(&field.ident)
}

/// The struct expression that reads the variables of [`parameters`].
fn value(primitive: &Primitive, settings: &[Setting]) -> TokenStream {
    let fields = primitive.fields.iter().map(|field| {
        let ident = &field.ident;
        let setting = settings.iter().find(|setting| sets(setting, field));
        match setting.map_or(&field.default, |setting| &setting.value) {
            Some(fixed) => {
                let fixed = attribute_value(field, fixed);
                quote!(#ident: #fixed)
            }
            None if is_taken_plainly(field) => quote!(#ident),
            None => quote!(#ident: ::bprop::IntoAttribute::into_attribute(#ident)),
        }
    });
    let ident = &primitive.item.ident;
    quote!(#ident { #(#fields),* })
}

pub fn constructor(primitive: &Primitive) -> Option<TokenStream> {
    let (ident, required) = (&primitive.item.ident, primitive.required_settings());
    let (parameters, value) = (parameters(primitive, &required), value(primitive, &required));
    if required.is_empty() {
        return Some(quote! {
            #[automatically_derived]
            impl ::core::default::Default for #ident {
                #[inline]
                fn default() -> Self {
                    #value
                }
            }
        });
    }
    (required.len() < primitive.fields.len()).then(|| {
        quote! {
            impl #ident {
                /// This primitive with the given attributes, and defaults for the others.
                #[allow(dead_code, clippy::too_many_arguments)]
                #[inline]
                pub fn new(#(#parameters),*) -> Self {
                    #value
                }
            }
        }
    })
}

pub fn extension_trait(primitive: &Primitive) -> Option<TokenStream> {
    let methods: Vec<_> = primitive.methods().iter().map(|listed| method(primitive, listed)).collect();
    let (vis, ident) = (&primitive.item.vis, &primitive.item.ident);
    let (name, doc) =
        (format_ident!("{ident}Ext"), format!("[`{}`] as a method of tensors and nodes.", name_of(ident)));
    (!methods.is_empty()).then(|| {
        quote! {
            #[doc = #doc]
            #[allow(dead_code, clippy::too_many_arguments, clippy::wrong_self_convention)]
            #vis trait #name: ::bprop::Operand {
                #(#methods)*
            }

            impl<Operand: ::bprop::Operand> #name for Operand {}
        }
    })
}

fn method(primitive: &Primitive, Method { ident, settings }: &Method) -> TokenStream {
    let others: Vec<_> = primitive.inputs[1..].iter().map(|input| &input.ident).collect();
    let first = quote!(::core::clone::Clone::clone(self));
    let inputs = if others.is_empty() { first } else { quote!((#first, #(#others),*)) };
    let (parameters, value) = (parameters(primitive, settings), value(primitive, settings));
    let output = primitive.output_type(quote!(Self));
    let doc =
        format!("Applies [`{}`], with `self` as `{}`.", primitive.item.ident, name_of(&primitive.inputs[0].ident));
    quote! {
        #[doc = #doc]
        #[inline]
        #[track_caller]
        fn #ident(&self, #(#others: impl ::bprop::Input<Self>,)* #(#parameters),*) -> #output {
            ::bprop::Primitive::call::<Self>(&#value, #inputs)
        }
    }
}

/// How Rust code applies the primitive, in Markdown: its methods, or else `call`. It is empty for a private one.
pub fn usage(primitive: &Primitive) -> String {
    let inputs: Vec<_> = primitive.inputs.iter().map(|input| input.ident.to_string()).collect();
    let method = |Method { ident, settings }: &Method| {
        let open = settings.iter().filter(|setting| setting.value.is_none()).map(|setting| setting.ident.to_string());
        let arguments: Vec<_> = inputs[1..].iter().cloned().chain(open).collect();
        let fixed = settings.iter().filter_map(|Setting { ident, value }| Some((ident, value.as_ref()?)));
        let fixed: Vec<_> =
            fixed.map(|(ident, value)| format!("`{ident} = {}`", quote!(#value)).replace("- ", "-")).collect();
        let note = if fixed.is_empty() { String::new() } else { format!(" with {}", fixed.join(", ")) };
        format!("`{}.{ident}({})`{note}", inputs[0], arguments.join(", "))
    };
    match &primitive.methods()[..] {
        _ if !matches!(primitive.item.vis, Visibility::Public(_)) => String::new(),
        [] => {
            let fields: Vec<_> = primitive.fields.iter().map(|field| field.ident.to_string()).collect();
            let fields = if fields.is_empty() { String::new() } else { format!(" {{ {} }}", fields.join(", ")) };
            let inputs = if let [only] = &inputs[..] { only.clone() } else { format!("({})", inputs.join(", ")) };
            format!("`{}{fields}.call({inputs})`", primitive.item.ident)
        }
        methods => methods.iter().map(method).collect::<Vec<_>>().join("; "),
    }
}
