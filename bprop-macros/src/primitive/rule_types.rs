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
    let inputs: Vec<_> = primitive.inputs.iter().map(|input| &input.ident).collect();
    let (positions, input_types) = (0..inputs.len(), primitive.inputs.iter().map(node_type));
    let (fields, field_types): (Vec<_>, Vec<_>) =
        primitive.fields.iter().map(|field| (&field.ident, &field.ty)).unzip();
    let output = primitive.output_type(quote!(::bprop::Node));
    quote! {
        #[doc(hidden)]
        #[allow(dead_code, private_interfaces)]
        pub struct #name {
            #(pub #inputs: #input_types,)*
            #(pub #fields: #field_types,)*
            pub out: #output,
            pub dout: #output,
            pub primitive: #ident,
        }

        impl ::bprop::__private::Parameters for #name {
            fn of(ib: &::bprop::Builder) -> Self {
                let primitive = ib.typed::<#ident>();
                Self {
                    #(#inputs: ::bprop::__private::from_argument(ib.input(#positions)),)*
                    #(#fields: ::core::clone::Clone::clone(&primitive.#fields),)*
                    out: ::bprop::Builder::__grouped(ib.outs()),
                    dout: ::bprop::Builder::__grouped(ib.douts()),
                    primitive: ::core::clone::Clone::clone(primitive),
                }
            }
        }
    }
}
