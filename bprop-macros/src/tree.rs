//! `#[derive(Tree)]`

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, Member, Result, Type, parse_quote};

use crate::syntax::{at, mentions, name_of, unknown};

pub const OPTIONS: [&str; 2] = ["frozen", "skip"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Trained,
    Frozen,
    Skipped,
}

struct Field<'a> {
    member: Member,
    ty: &'a Type,
    role: Role,
}

/// A struct, or one variant of an enum.
struct Variant<'a> {
    path: TokenStream,
    /// What the names of its tensors start with.
    prefix: String,
    fields: Vec<Field<'a>>,
}

pub fn expand(input: &DeriveInput) -> TokenStream {
    match parse(input) {
        Ok(variants) => {
            let methods: [fn(&Variant) -> TokenStream; 4] = [visit, rebuild, same_structure, names];
            let bodies = methods.map(|arm| {
                let arms = variants.iter().map(arm);
                quote!(match *self { #(#arms)* })
            });
            implement(input, &bounded(input, &variants), bodies)
        }
        Err(error) => {
            let stub = implement(input, &input.generics, [(); 4].map(|()| quote!(::core::unreachable!())));
            [error.into_compile_error(), stub].into_iter().collect()
        }
    }
}

fn parse(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    refuse_options(&input.attrs)?;
    match &input.data {
        Data::Struct(data) => {
            Ok(vec![Variant { path: quote!(Self), prefix: String::new(), fields: parse_fields(&data.fields)? }])
        }
        Data::Enum(data) => (data.variants.iter())
            .map(|syn::Variant { ident, fields, attrs, .. }| {
                refuse_options(attrs)?;
                Ok(Variant { path: quote!(Self::#ident), prefix: name_of(ident) + ".", fields: parse_fields(fields)? })
            })
            .collect(),
        Data::Union(data) => Err(Error::new_spanned(data.union_token, "a tree is a struct or an enum")),
    }
}

fn options(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("tree"))
}

fn refuse_options(attributes: &[Attribute]) -> Result<()> {
    options(attributes).next().map_or(Ok(()), |misplaced| Err(Error::new_spanned(misplaced, "move this to a field")))
}

fn parse_fields(fields: &Fields) -> Result<Vec<Field<'_>>> {
    let parse = |(field, member)| Ok(Field { member, role: parse_role(field)?, ty: &field.ty });
    fields.iter().zip(fields.members()).map(parse).collect()
}

fn parse_role(field: &syn::Field) -> Result<Role> {
    options(&field.attrs).try_fold(Role::Trained, |earlier, attribute| {
        let option = attribute.parse_args::<Ident>().ok().filter(|_| earlier == Role::Trained);
        match option {
            Some(option) if option == "frozen" => Ok(Role::Frozen),
            Some(option) if option == "skip" => Ok(Role::Skipped),
            Some(option) => Err(unknown("option", &option, &OPTIONS)),
            None => Err(Error::new_spanned(attribute, "write either `#[tree(frozen)]` or `#[tree(skip)]`")),
        }
    })
}

/// Bounds the generic fields, but for recursive ones, whose bounds would depend on themselves.
fn bounded(input: &DeriveInput, variants: &[Variant]) -> Generics {
    let mut generics = input.generics.clone();
    for Field { ty, role, .. } in variants.iter().flat_map(|variant| &variant.fields) {
        let is_generic = input.generics.type_params().any(|parameter| mentions(ty, &parameter.ident));
        if is_generic && !mentions(ty, &input.ident) && !mentions(ty, &format_ident!("Self")) {
            generics.make_where_clause().predicates.push(match role {
                Role::Skipped => parse_quote!(#ty: ::core::clone::Clone + ::core::cmp::PartialEq),
                _ => parse_quote!(#ty: ::bprop::Tree),
            });
        }
    }
    generics
}

fn implement(input: &DeriveInput, generics: &Generics, [visit, rebuild, same, names]: [TokenStream; 4]) -> TokenStream {
    let (ident, (parameters, arguments, where_clause)) = (&input.ident, generics.split_for_impl());
    quote! {
        #[automatically_derived]
        #[allow(unused_variables, unreachable_patterns)]
        impl #parameters ::bprop::Tree for #ident #arguments #where_clause {
            fn visit<'tree>(&'tree self, frozen: bool, each: &mut dyn FnMut(&'tree ::bprop::Tensor, bool)) {
                #visit
            }

            fn rebuild(&self, frozen: bool, each: &mut dyn FnMut(&::bprop::Tensor, bool) -> ::bprop::Tensor) -> Self {
                #rebuild
            }

            fn same_structure(&self, other: &Self) -> bool {
                #same
            }

            fn __names(&self, __path: &::core::primitive::str, __names: &mut ::std::vec::Vec<::std::string::String>) {
                #names
            }
        }
    }
}

impl Variant<'_> {
    /// A pattern that borrows every field, and the variables that it binds.
    fn pattern(&self, prefix: &str) -> (TokenStream, Vec<Ident>) {
        let variables: Vec<_> = (0..self.fields.len()).map(|position| format_ident!("{prefix}_{position}")).collect();
        let (path, members) = (&self.path, self.fields.iter().map(|field| &field.member));
        (quote!(#path { #(#members: ref #variables),* }), variables)
    }
}

impl Field<'_> {
    fn frozen(&self) -> TokenStream {
        if self.role == Role::Frozen { quote!(true) } else { quote!(frozen) }
    }
}

fn visit(variant: &Variant) -> TokenStream {
    let (pattern, variables) = variant.pattern("own");
    let visited = variant.fields.iter().zip(variables).filter(|(field, _)| field.role != Role::Skipped);
    let visits = visited.map(|(field, own)| {
        let (ty, frozen) = (field.ty, field.frozen());
        quote!(<#ty as ::bprop::Tree>::visit(#own, #frozen, each);)
    });
    quote!(#pattern => { #(#visits)* })
}

fn names(variant: &Variant) -> TokenStream {
    let (pattern, variables) = variant.pattern("own");
    let named = variant.fields.iter().zip(variables).filter(|(field, _)| field.role != Role::Skipped);
    let calls = named.map(|(Field { member, ty, .. }, own)| {
        let part = match member {
            Member::Named(ident) => format!("{}{}", variant.prefix, name_of(ident)),
            Member::Unnamed(position) => format!("{}{}", variant.prefix, position.index),
        };
        quote!(<#ty as ::bprop::Tree>::__names(#own, &::bprop::__private::joined(__path, &#part), __names);)
    });
    quote!(#pattern => { #(#calls)* })
}

fn rebuild(variant: &Variant) -> TokenStream {
    let (path, (pattern, variables)) = (&variant.path, variant.pattern("own"));
    let fields = variant.fields.iter().zip(variables).map(|(field @ Field { member, ty, role }, own)| {
        let frozen = field.frozen();
        match role {
            Role::Skipped => quote!(#member: <#ty as ::core::clone::Clone>::clone(#own)),
            _ => quote!(#member: <#ty as ::bprop::Tree>::rebuild(#own, #frozen, each)),
        }
    });
    quote!(#pattern => #path { #(#fields),* },)
}

fn same_structure(variant: &Variant) -> TokenStream {
    let [(pattern, own), (other_pattern, other)] = ["own", "other"].map(|prefix| variant.pattern(prefix));
    let comparisons =
        variant.fields.iter().zip(own.iter().zip(other)).map(|(Field { ty, role, .. }, (own, other))| match role {
            Role::Skipped => quote_spanned!(at(ty.span())=> <#ty as ::core::cmp::PartialEq>::eq(#own, #other)),
            _ => quote!(<#ty as ::bprop::Tree>::same_structure(#own, #other)),
        });
    quote! {
        #pattern => match *other {
            #other_pattern => true #(&& #comparisons)*,
            _ => false,
        },
    }
}
