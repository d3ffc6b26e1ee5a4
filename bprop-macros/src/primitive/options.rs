//! Parses what stands between the parentheses of `#[primitive(...)]`.

use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, LitStr, Result, Token, parenthesized, token};

use crate::syntax::{Arity, unknown};

pub const OPTIONS: [&str; 18] = [
    "inputs",
    "outputs",
    "no_grad",
    "linear",
    "neutral",
    "separable",
    "instruction",
    "broadcasts",
    "effects",
    "side_effect_backprop",
    "adds_to_output",
    "row_sparse_dout",
    "sparse_inputs",
    "collective",
    "batch",
    "domain",
    "methods",
    "name",
];

#[derive(Default)]
pub struct Options {
    pub inputs: Option<Vec<Port>>,
    pub outputs: Vec<Port>,
    pub no_grad: Vec<Ident>,
    pub linear: Vec<Vec<Ident>>,
    pub neutral: Vec<Ident>,
    pub separable: Vec<Ident>,
    pub instruction: Vec<Ident>,
    pub broadcasts: bool,
    pub effects: bool,
    pub side_effect_backprop: bool,
    pub adds_to_output: bool,
    pub row_sparse_dout: bool,
    pub sparse_inputs: bool,
    pub collective: bool,
    pub batch: Option<Batch>,
    pub domains: Vec<Setting>,
    pub methods: Option<Vec<Method>>,
    pub name: Option<LitStr>,
}

/// An input or an output: `x`, `b?` or `xs..`.
pub struct Port {
    pub ident: Ident,
    pub arity: Arity,
}

/// `name` or `name = value`.
#[derive(Clone)]
pub struct Setting {
    pub ident: Ident,
    pub value: Option<Expr>,
}

/// `m(attribute, other = value)`
#[derive(Clone)]
pub struct Method {
    pub ident: Ident,
    pub settings: Vec<Setting>,
}

/// `batch(stack(x), axes(axis), shapes(shape), with = function)`, or `fold` in the place of `stack`.
#[derive(Default)]
pub struct Batch {
    pub inputs: Vec<Ident>,
    pub folds: bool,
    pub axes: Vec<Ident>,
    pub shapes: Vec<Ident>,
    pub function: Option<Expr>,
}

enum BatchPart {
    Names(Ident, Vec<Ident>),
    With(Ident, Box<Expr>),
}

impl Parse for BatchPart {
    fn parse(input: ParseStream) -> Result<Self> {
        const PARTS: [&str; 5] = ["stack", "fold", "axes", "shapes", "with"];
        let key: Ident = input.parse()?;
        if key == "with" {
            let function = input.parse::<Token![=]>().and_then(|_| input.parse());
            return Ok(Self::With(
                key.clone(),
                function.map_err(|_| Error::new(key.span(), "write `with = function`"))?,
            ));
        }
        if !PARTS.iter().any(|part| key == part) {
            return Err(unknown("part of `batch`", &key, &PARTS));
        }
        filled_list(&key, "x", input).map(|names| Self::Names(key, names))
    }
}

impl Batch {
    fn of(parts: Vec<BatchPart>) -> Result<Self> {
        let mut batch = Self::default();
        for part in parts {
            let (key, is_new) = match part {
                BatchPart::With(key, function) => (key, batch.function.replace(*function).is_none()),
                BatchPart::Names(key, names) => {
                    batch.folds |= key == "fold";
                    let list = match key.to_string().as_str() {
                        "axes" => &mut batch.axes,
                        "shapes" => &mut batch.shapes,
                        _ => &mut batch.inputs,
                    };
                    (key, std::mem::replace(list, names).is_empty())
                }
            };
            if !is_new {
                return Err(Error::new(key.span(), format!("`{key}` repeats an earlier part of `batch`; keep one")));
            }
        }
        match batch.axes.first().filter(|_| batch.folds || batch.inputs.is_empty()) {
            Some(axis) => Err(Error::new(axis.span(), "only `stack` moves the axes; add it, or remove `axes`")),
            None => Ok(batch),
        }
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let (mut options, mut seen) = (Self::default(), Vec::new());
        while !input.is_empty() {
            let key = Ident::parse_any(input).map_err(|_| input.error("expected an option, such as `inputs(x)`"))?;
            if key != "linear" && seen.contains(&key) {
                return Err(Error::new(key.span(), format!("`{key}` is given twice; keep one")));
            }
            options.parse_option(&key, input)?;
            seen.push(key);
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl Options {
    fn parse_option(&mut self, key: &Ident, input: ParseStream) -> Result<()> {
        match key.to_string().as_str() {
            "inputs" => self.inputs = Some(list(key, "x, y", input)?),
            "outputs" => self.outputs = filled_list(key, "y, z", input)?,
            "no_grad" => self.no_grad = filled_list(key, "indices", input)?,
            "linear" => self.linear.push(filled_list(key, "x", input)?),
            "neutral" => self.neutral = filled_list(key, "y", input)?,
            "separable" => self.separable = filled_list(key, "x", input)?,
            "instruction" => self.instruction = filled_list(key, "add", input)?,
            "broadcasts" => self.broadcasts = true,
            "effects" => self.effects = true,
            "side_effect_backprop" => self.side_effect_backprop = true,
            "adds_to_output" => self.adds_to_output = true,
            "row_sparse_dout" => self.row_sparse_dout = true,
            "sparse_inputs" => self.sparse_inputs = true,
            "collective" => self.collective = true,
            "batch" => self.batch = Some(Batch::of(filled_list(key, "stack(x), axes(axis)", input)?)?),
            "domain" => self.domains = filled_list(key, "x = 0.1..3.0", input)?,
            "methods" => self.methods = Some(list(key, "name(attribute)", input)?),
            "name" => {
                let name = input.parse::<Token![=]>().and_then(|_| input.parse());
                self.name = Some(name.map_err(|_| Error::new(key.span(), "write `name = \"Name\"`"))?);
            }
            _ => return Err(unknown("option", key, &OPTIONS)),
        }
        Ok(())
    }
}

fn list<T: Parse>(key: &Ident, example: &str, input: ParseStream) -> Result<Vec<T>> {
    if !input.peek(token::Paren) {
        return Err(Error::new(key.span(), format!("`{key}` takes a list: write `{key}({example})`")));
    }
    let content;
    parenthesized!(content in input);
    Ok(content.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}

fn filled_list<T: Parse>(key: &Ident, example: &str, input: ParseStream) -> Result<Vec<T>> {
    let items = list(key, example, input)?;
    if items.is_empty() {
        return Err(Error::new(key.span(), format!("`{key}` is empty: write `{key}({example})`, or remove it")));
    }
    Ok(items)
}

impl Parse for Port {
    fn parse(input: ParseStream) -> Result<Self> {
        let ident: Ident = input.parse()?;
        let arity = if input.parse::<Option<Token![?]>>()?.is_some() {
            Arity::Optional
        } else if !input.peek(Token![...]) && input.parse::<Option<Token![..]>>()?.is_some() {
            Arity::Tuple
        } else {
            Arity::One
        };
        if !input.is_empty() && !input.peek(Token![,]) {
            let advice = format!("write `{ident}` for one tensor, `{ident}?` for one or none, `{ident}..` for a tuple");
            return Err(input.error(advice));
        }
        Ok(Self { ident, arity })
    }
}

impl Parse for Setting {
    fn parse(input: ParseStream) -> Result<Self> {
        let ident = input.parse()?;
        let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { ident, value })
    }
}

impl Parse for Method {
    fn parse(input: ParseStream) -> Result<Self> {
        let ident = input.parse()?;
        Ok(Self { settings: list(&ident, "", input)?, ident })
    }
}
