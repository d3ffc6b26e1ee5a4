//! The model of a gradient rule.

use proc_macro2::TokenStream;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, FnArg, Ident, ItemFn, LitStr, Path, Result, Token, Type};

use crate::syntax::{Parameter, is_named, peeled, unknown};

pub const OPTIONS: [&str; 7] = ["native", "fallback", "replace", "scoped", "stand_in", "holomorphic", "complex"];

pub struct Rule {
    pub options: Options,
    pub function: ItemFn,
    pub requests: Vec<Request>,
}

pub struct Options {
    /// Has the span of the string.
    pub primitive: Path,
    /// `native`, `fallback`, `replace` and `scoped`, as given.
    pub placements: Vec<Ident>,
    pub stand_in: Option<Expr>,
    /// `holomorphic` or `complex`.
    pub on_complex: Option<Ident>,
}

/// What a parameter asks for.
pub enum Request {
    Builder(Type),
    Named(Parameter),
}

impl Rule {
    pub fn parse(options: TokenStream, function: ItemFn) -> Result<Self> {
        let options = syn::parse2(options)?;
        let requests = function.sig.inputs.iter().map(|argument| match argument {
            FnArg::Typed(typed) if is_named(peeled(&typed.ty), "Builder") => Ok(Request::Builder((*typed.ty).clone())),
            _ => Parameter::parse(argument).map(Request::Named),
        });
        Ok(Self { options, requests: requests.collect::<Result<_>>()?, function })
    }
}

impl Options {
    pub fn has(&self, placement: &str) -> bool {
        self.placements.iter().any(|given| given == placement)
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options =
            Self { primitive: parse_primitive(input)?, placements: Vec::new(), stand_in: None, on_complex: None };
        while !input.is_empty() {
            input.parse::<Token![,]>()?;
            if input.is_empty() {
                break;
            }
            let message = "a rule serves one primitive; after its name, write an option such as `fallback`";
            let key: Ident = input.parse().map_err(|error| Error::new(error.span(), message))?;
            if options.placements.contains(&key) || (key == "stand_in" && options.stand_in.is_some()) {
                return Err(Error::new(key.span(), format!("`{key}` is given twice; keep one")));
            } else if key == "stand_in" {
                let function = input.parse::<Token![=]>().and_then(|_| input.parse());
                options.stand_in = Some(function.map_err(|_| Error::new(key.span(), "write `stand_in = function`"))?);
            } else if !OPTIONS.iter().any(|option| key == option) {
                return Err(unknown("option", &key, &OPTIONS));
            } else if !input.is_empty() && !input.peek(Token![,]) {
                return Err(Error::new(key.span(), format!("`{key}` takes no value: write `{key}` alone")));
            } else if key != "holomorphic" && key != "complex" {
                options.placements.push(key);
            } else if let Some(other) = options.on_complex.replace(key.clone()) {
                return Err(Error::new(key.span(), format!("`{key}` cannot go with `{other}`; keep one")));
            }
        }
        Ok(options)
    }
}

fn parse_primitive(input: ParseStream) -> Result<Path> {
    if let Ok(bare) = input.fork().parse::<Ident>() {
        return Err(Error::new(bare.span(), format!("the primitive's name goes first, in quotes: write `\"{bare}\"`")));
    }
    let name: LitStr =
        input.parse().map_err(|error| Error::new(error.span(), "name the primitive: write `#[bprop(\"Name\")]`"))?;
    let message = "write the name of the primitive's type, such as \"MatMul\" or \"ops::MatMul\"";
    name.parse_with(Path::parse_mod_style).map_err(|_| Error::new(name.span(), message))
}
