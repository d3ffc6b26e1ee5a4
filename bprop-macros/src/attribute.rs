//! `#[derive(Attribute)]`

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Fields, Ident, LitStr, Result, Variant};

use crate::syntax::name_of;

struct Choice<'a> {
    variant: &'a Ident,
    name: String,
}

pub fn expand(input: &DeriveInput) -> TokenStream {
    match parse(input) {
        Ok(choices) => implement(input, &choices),
        Err(error) => [error.into_compile_error(), stub(input)].into_iter().collect(),
    }
}

fn parse(input: &DeriveInput) -> Result<Vec<Choice<'_>>> {
    let variants = match &input.data {
        Data::Enum(data) if !data.variants.is_empty() => &data.variants,
        _ => {
            let message = "only an enum of choices derives `Attribute`; wrap any other value in `Payload<T>`";
            return Err(Error::new(input.ident.span(), message));
        }
    };
    let mut choices: Vec<Choice> = Vec::new();
    for variant in variants {
        let name = parse_name(variant)?;
        if choices.iter().any(|earlier| earlier.name == name) {
            let message = format!("two choices are named \"{name}\"; rename one with `#[attribute(name = \"...\")]`");
            return Err(Error::new(variant.ident.span(), message));
        }
        choices.push(Choice { variant: &variant.ident, name });
    }
    Ok(choices)
}

fn parse_name(variant: &Variant) -> Result<String> {
    if !matches!(variant.fields, Fields::Unit) {
        return Err(Error::new_spanned(
            &variant.fields,
            "a choice has no fields; make them attributes of the primitive",
        ));
    }
    let mut name = name_of(&variant.ident).to_snake_case();
    for attribute in variant.attrs.iter().filter(|attribute| attribute.path().is_ident("attribute")) {
        let parsed = attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("name") {
                return Err(option.error("unknown option"));
            }
            name = option.value()?.parse::<LitStr>()?.value();
            Ok(())
        });
        parsed.map_err(|error| Error::new(error.span(), "write `#[attribute(name = \"NAME\")]`"))?;
    }
    Ok(name)
}

fn implement(input: &DeriveInput, choices: &[Choice]) -> TokenStream {
    let (variants, names): (Vec<_>, Vec<_>) = choices.iter().map(|choice| (choice.variant, &choice.name)).unzip();
    let to_value = quote! {
        ::bprop::AttributeValue::Text(::std::string::String::from(match self { #(Self::#variants => #names,)* }))
    };
    let from_value = quote! {
        let position = ::bprop::__private::choose(&[#(#names),*], value)?;
        ::core::result::Result::Ok(::core::clone::Clone::clone(&[#(Self::#variants),*][position]))
    };
    let hash = quote!(::core::hash::Hash::hash(&::core::mem::discriminant(self), state));
    let same = quote!(::core::mem::discriminant(self) == ::core::mem::discriminant(other));
    with_bodies(input, [to_value, from_value, hash, same])
}

fn stub(input: &DeriveInput) -> TokenStream {
    with_bodies(input, [(); 4].map(|()| quote!(::core::unreachable!())))
}

fn with_bodies(input: &DeriveInput, [to_value, from_value, hash, same]: [TokenStream; 4]) -> TokenStream {
    let (ident, (parameters, arguments, where_clause)) = (&input.ident, input.generics.split_for_impl());
    quote! {
        #[automatically_derived]
        #[allow(unused_variables)]
        impl #parameters ::bprop::Attribute for #ident #arguments #where_clause {
            fn to_value(&self) -> ::bprop::AttributeValue {
                #to_value
            }

            fn from_value(value: &::bprop::AttributeValue) -> ::bprop::Result<Self> {
                #from_value
            }

            fn hash_bits(&self, state: &mut impl ::core::hash::Hasher) {
                #hash
            }

            fn same_bits(&self, other: &Self) -> bool {
                #same
            }
        }
    }
}
