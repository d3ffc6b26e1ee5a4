//! Expands the step from dtypes known at run time to a generic function's type arguments.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Type;

use super::ast::{Bound, DTypeParameter, Function};
use crate::syntax::Parameter;

impl Bound {
    /// The dtypes within this bound, and how a message lists them.
    fn members(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::Real => (&["f32", "f64"], "f32 or f64"),
            Self::Number => (&["f32", "f64", "i32", "i64"], "f32, f64, i32 or i64"),
            Self::Element => (&["f32", "f64", "i32", "i64", "bool"], "f32, f64, i32, i64 or bool"),
            Self::Half => (&["f16", "bf16"], "f16 or bf16"),
            Self::Field => (&["f32", "f64", "c64", "c128"], "f32, f64, c64 or c128"),
            Self::Storable => {
                (&["f32", "f64", "i32", "i64", "bool", "c64", "c128", "f16", "bf16", "u8", "i8"], "any dtype")
            }
        }
    }
}

/// Evaluates `body` with the type parameters of `function` standing for the `dtypes`, one expression for each.
///
/// Like every body in `bind`, it may read `this` and `signature`.
pub fn with_dtypes(primitive: &Type, function: &Function, dtypes: &[TokenStream], body: TokenStream) -> TokenStream {
    dispatched(primitive, function, dtypes, quote!(Binding), body)
}

/// [`with_dtypes`] for a body that gives any private type.
pub fn dispatched(
    primitive: &Type,
    function: &Function,
    dtypes: &[TokenStream],
    result: TokenStream,
    body: TokenStream,
) -> TokenStream {
    if dtypes.is_empty() {
        return body;
    }
    let (generics, _, where_clause) = function.signature.generics.split_for_impl();
    let variables = (0..dtypes.len()).map(|position| format_ident!("dtype_{position}"));
    let choice = choose(&function.dtypes, &[]);
    quote! {
        #[inline(never)]
        fn bind_as #generics(
            this: &#primitive,
            signature: &::bprop::__private::Signature<'_>,
        ) -> ::bprop::Result<::bprop::__private::#result> #where_clause {
            #body
        }
        #(let #variables: ::bprop::DType = #dtypes;)*
        #choice
    }
}

fn choose(parameters: &[DTypeParameter], chosen: &[TokenStream]) -> TokenStream {
    let Some(next) = parameters.get(chosen.len()) else { return quote!(bind_as::<#(#chosen),*>(this, signature)) };
    let (members, description) = next.bound.members();
    let arms = members.iter().map(|member| {
        let name = format_ident!("{member}");
        let tag = if *member == "bool" { format_ident!("Bool") } else { format_ident!("{}", member.to_uppercase()) };
        let ty = match *member {
            "c64" => quote!(::bprop::__private::Complex<f32>),
            "c128" => quote!(::bprop::__private::Complex<f64>),
            "f16" | "bf16" => quote!(::bprop::__private::#name),
            _ => quote!(#name),
        };
        let rest = choose(parameters, &[chosen, &[ty]].concat());
        quote!(::bprop::DType::#tag => #rest)
    });
    let variable = format_ident!("dtype_{}", chosen.len());
    quote! {
        match #variable {
            #(#arms,)*
            #[allow(unreachable_patterns)]
            other => ::core::result::Result::Err(::bprop::__private::unsupported(other, #description)),
        }
    }
}

/// The dtype that some inputs share, or `otherwise` if none of them is present.
pub fn common_dtype(inputs: &[usize], otherwise: TokenStream) -> TokenStream {
    if inputs.is_empty() {
        return otherwise;
    }
    quote! {
        match signature.common_dtype(&[#(#inputs),*])? {
            ::core::option::Option::Some(dtype) => dtype,
            ::core::option::Option::None => #otherwise,
        }
    }
}

/// The dtype of a type parameter, by the `inputs` that have it or are complex numbers of it.
pub fn dtype_of(dtype: &DTypeParameter, inputs: &[Parameter], otherwise: TokenStream) -> TokenStream {
    match &dtype.complex_positions_in(inputs)[..] {
        [] => common_dtype(&dtype.positions_in(inputs), otherwise),
        complex => {
            let whole = common_dtype(complex, otherwise);
            quote!(::bprop::__private::DTypeExt::part(#whole))
        }
    }
}
