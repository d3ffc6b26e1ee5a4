//! Expands the two structs through which the compiler checks a rule: what it may ask for, and what it returns.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use super::ast::Primitive;
use super::options::Port;
use crate::syntax::Arity;

fn node_type(input: &Port) -> TokenStream {
    match input.arity {
        Arity::One => quote!(::bprop::Node),
        Arity::Optional => quote!(::core::option::Option<::bprop::Node>),
        Arity::Tuple => quote!(::std::vec::Vec<::bprop::Node>),
    }
}

pub fn grads(primitive: &Primitive, name: &Ident) -> TokenStream {
    let with_gradient = primitive.inputs.iter().enumerate().filter(|(_, input)| primitive.has_gradient(input));
    let (positions, inputs): (Vec<_>, Vec<_>) = with_gradient.unzip();
    let idents: Vec<_> = inputs.iter().map(|input| &input.ident).collect();
    let types = inputs.iter().copied().map(node_type);
    let arguments = primitive.inputs.iter().map(|input @ Port { ident, .. }| {
        if primitive.has_gradient(input) {
            quote!(::core::convert::From::from(self.#ident))
        } else {
            quote!(::bprop::Argument::None)
        }
    });
    quote! {
        #[doc(hidden)]
        pub struct #name {
            #(pub #idents: #types,)*
        }

        impl ::bprop::__private::Gradients for #name {
            fn into_arguments(self) -> ::std::vec::Vec<::bprop::Argument<::bprop::Node>> {
                ::std::vec![#(#arguments),*]
            }

            // Few rules use this, and only those then pay for it.
            #[inline]
            fn from_arguments(mut _all: ::std::vec::Vec<::bprop::Argument<::bprop::Node>>) -> Self {
                Self {
                    #(#idents: ::bprop::__private::from_argument(
                        ::core::mem::replace(&mut _all[#positions], ::bprop::Argument::None),
                    ),)*
                }
            }
        }
    }
}

pub fn parameters(primitive: &Primitive, name: &Ident) -> TokenStream {
    let ident = &primitive.item.ident;
    let (inputs, input_types) =
        (primitive.inputs.iter().map(|input| &input.ident), primitive.inputs.iter().map(node_type));
    let (fields, field_types): (Vec<_>, Vec<_>) =
        primitive.fields.iter().map(|field| (&field.ident, &field.ty)).unzip();
    let output = primitive.output_type(quote!(::bprop::Node));
    quote! {
        #[doc(hidden)]
        #[allow(dead_code, private_interfaces)]
        pub struct #name<'call> {
            #(pub #inputs: ::bprop::__private::InputAt<#input_types>,)*
            #(pub #fields: &'call #field_types,)*
            pub out: ::bprop::__private::OutputsOf<#output>,
            pub dout: ::bprop::__private::OutputsOf<#output>,
            pub primitive: &'call #ident,
        }
    }
}

/// The [`parameters`] of `self`.
pub fn parameter_values(primitive: &Primitive, name: &Ident) -> TokenStream {
    let (inputs, positions) = (primitive.inputs.iter().map(|input| &input.ident), 0..primitive.inputs.len());
    let fields = primitive.fields.iter().map(|field| &field.ident);
    quote! {
        #name {
            #(#inputs: ::bprop::__private::InputAt(#positions, ::core::marker::PhantomData),)*
            #(#fields: &self.#fields,)*
            out: ::bprop::__private::OutputsOf(false, ::core::marker::PhantomData),
            dout: ::bprop::__private::OutputsOf(true, ::core::marker::PhantomData),
            primitive: self,
        }
    }
}
