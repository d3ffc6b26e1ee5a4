//! The model of a primitive's declaration.

use heck::ToSnakeCase;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Attribute, Error, Expr, Fields, Ident, ItemStruct, Meta, Result, Type, parse_quote};

use super::options::{Method, Options, Port, Setting};
use crate::syntax::{Arity, ident_of, name_of};

/// The longest Rust tuple that is a list of inputs.
pub const MAX_METHOD_INPUTS: usize = 10;

pub struct Primitive {
    /// The struct, without its `#[default]`s.
    pub item: ItemStruct,
    pub fields: Vec<Field>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub options: Options,
}

/// An attribute of the primitive.
pub struct Field {
    pub ident: Ident,
    pub ty: Type,
    pub attributes: Vec<Attribute>,
    pub default: Option<Expr>,
}

impl Primitive {
    pub fn parse(options: TokenStream, mut item: ItemStruct) -> Result<Self> {
        let mut options: Options = syn::parse2(options)?;
        let Some(inputs) = options.inputs.take() else {
            return Err(Error::new(Span::call_site(), "name the inputs: write `#[primitive(inputs(x, y))]`"));
        };
        let mut outputs = std::mem::take(&mut options.outputs);
        if outputs.is_empty() {
            outputs.push(Port { ident: parse_quote!(y), arity: Arity::One });
        }
        if let Fields::Unnamed(fields) = &item.fields {
            return Err(Error::new_spanned(fields, "attributes need names: write `{ name: Type }`"));
        }
        let fields = item.fields.iter_mut().map(Field::parse).collect::<Result<_>>()?;
        Ok(Self { item, fields, inputs, outputs, options })
    }

    pub fn name(&self) -> String {
        self.options.name.as_ref().map_or_else(|| name_of(&self.item.ident), |name| name.value())
    }

    pub fn has_gradient(&self, input: &Port) -> bool {
        !self.options.no_grad.contains(&input.ident)
    }

    pub fn has_tuple_output(&self) -> bool {
        self.outputs.iter().any(|output| output.arity == Arity::Tuple)
    }

    /// The type of a call's result, for operands of type `operand`.
    pub fn output_type(&self, operand: TokenStream) -> TokenStream {
        match self.outputs.len() {
            _ if self.has_tuple_output() => quote!(::bprop::Many<#operand>),
            1 => operand,
            count => {
                let operands = std::iter::repeat_n(operand, count);
                quote!((#(#operands),*))
            }
        }
    }

    /// Whether the first input can be the `self` of a method that takes the others.
    pub fn can_have_methods(&self) -> bool {
        self.inputs.len() <= MAX_METHOD_INPUTS && self.inputs.first().is_some_and(|first| first.arity != Arity::Tuple)
    }

    /// The listed methods, or else one that is named after the struct.
    pub fn methods(&self) -> Vec<Method> {
        self.options.methods.clone().unwrap_or_else(|| {
            let ident = ident_of(&name_of(&self.item.ident).to_snake_case(), self.item.ident.span());
            let method = ident.map(|ident| Method { ident, settings: self.required_settings() });
            method.filter(|_| self.can_have_methods()).into_iter().collect()
        })
    }

    /// A parameter for each attribute without a default.
    pub fn required_settings(&self) -> Vec<Setting> {
        let required = self.fields.iter().filter(|field| field.default.is_none());
        required.map(|field| Setting { ident: field.ident.clone(), value: None }).collect()
    }
}

impl Field {
    fn parse(field: &mut syn::Field) -> Result<Self> {
        let defaults: Vec<_> = field.attrs.extract_if(.., |attribute| attribute.path().is_ident("default")).collect();
        let default = match &defaults[..] {
            [] => None,
            [only] => Some(match &only.meta {
                Meta::List(list) if !list.tokens.is_empty() => list.parse_args()?,
                _ => return Err(Error::new_spanned(only, "write the value in parentheses: `#[default(value)]`")),
            }),
            [_, second, ..] => return Err(Error::new_spanned(second, "an attribute has one default; keep one")),
        };
        let ident = field.ident.clone().expect("tuple structs were refused");
        Ok(Self { ident, ty: field.ty.clone(), attributes: field.attrs.clone(), default })
    }
}
