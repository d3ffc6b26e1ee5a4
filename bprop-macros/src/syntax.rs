//! Questions about Rust syntax that several macros ask.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, GenericArgument, Ident, Lit, Pat, PathArguments, Result, Type};

/// How many tensors an input stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    One,
    Optional,
    Tuple,
}

impl Arity {
    /// The arity that a parameter of this type receives.
    pub fn of(ty: &Type) -> Self {
        match peeled(ty) {
            Type::Slice(_) => Self::Tuple,
            ty if is_named(ty, "Vec") => Self::Tuple,
            ty if is_named(ty, "Option") => Self::Optional,
            _ => Self::One,
        }
    }
}

impl ToTokens for Arity {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::One => quote!(::bprop::Arity::One),
            Self::Optional => quote!(::bprop::Arity::Optional),
            Self::Tuple => quote!(::bprop::Arity::Tuple),
        });
    }
}

/// A parameter with a plain name.
pub struct Parameter {
    pub ident: Ident,
    pub ty: Type,
}

impl Parameter {
    /// Reads any parameter but `self`.
    pub fn parse(argument: &FnArg) -> Result<Self> {
        let FnArg::Typed(typed) = argument else {
            return Err(Error::new_spanned(argument, "remove `self`: this is a free function"));
        };
        match &*typed.pat {
            Pat::Ident(pattern) => Ok(Self { ident: pattern.ident.clone(), ty: (*typed.ty).clone() }),
            other => Err(Error::new_spanned(other, "parameters are matched by name: write a name, such as `x`")),
        }
    }

    /// The name that it asks for, without the underscore that marks it as unused.
    pub fn name(&self) -> String {
        let name = name_of(&self.ident);
        name.strip_prefix('_').unwrap_or(&name).to_owned()
    }
}

/// A span that reports errors at `span`, but resolves names like the rest of the generated code.
pub fn at(span: Span) -> Span {
    Span::call_site().located_at(span)
}

/// An identifier as users and case files spell it, without `r#`.
pub fn name_of(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// The identifier for a name, which is raw if the name is a keyword.
pub fn ident_of(name: &str, span: Span) -> Option<Ident> {
    let parsed = syn::parse_str::<Ident>(name).ok().filter(|_| name != "gen");
    let mut ident = parsed.or_else(|| syn::parse_str(&format!("r#{name}")).ok())?;
    ident.set_span(span);
    Some(ident)
}

/// A type without parentheses, or the invisible ones of `macro_rules!`.
pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

/// A type without its references.
pub fn peeled(ty: &Type) -> &Type {
    match ungrouped(ty) {
        Type::Reference(reference) => peeled(&reference.elem),
        ty => ty,
    }
}

/// The last name in a type's path, such as `Vec` in `std::vec::Vec<T>`.
pub fn type_name(ty: &Type) -> Option<String> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    path.path.segments.last().map(|segment| segment.ident.to_string())
}

pub fn is_reference(ty: &Type) -> bool {
    matches!(ungrouped(ty), Type::Reference(_))
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    type_name(ty).is_some_and(|own| own == name)
}

/// The types between a type's angle brackets.
pub fn type_arguments(ty: &Type) -> impl Iterator<Item = &Type> {
    let segment = if let Type::Path(path) = ungrouped(ty) { path.path.segments.last() } else { None };
    let arguments = segment.and_then(|segment| match &segment.arguments {
        PathArguments::AngleBracketed(angled) => Some(&angled.args),
        _ => None,
    });
    arguments.into_iter().flatten().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    })
}

/// The type of one tensor in an `Option`, `Vec` or slice of them.
pub fn item_type(ty: &Type) -> &Type {
    match peeled(ty) {
        Type::Slice(slice) => peeled(&slice.elem),
        ty if Arity::of(ty) == Arity::One => ty,
        ty => type_arguments(ty).next().map_or(ty, peeled),
    }
}

/// Whether `ident` occurs anywhere in some syntax.
pub fn mentions(syntax: &impl ToTokens, ident: &Ident) -> bool {
    syntax.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(other) => other == *ident,
        TokenTree::Group(group) => mentions(&group.stream(), ident),
        _ => false,
    })
}

/// An expression for the text of the doc comments among `attributes`.
pub fn doc_text(attributes: &[Attribute]) -> TokenStream {
    let docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|doc| doc.meta.require_name_value().ok()).enumerate().map(|(position, doc)| {
        let separator = if position == 0 { "" } else { "\n" };
        match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => {
                let line = line.value();
                let line = format!("{separator}{}", line.strip_prefix(' ').unwrap_or(&line));
                quote!(#line)
            }
            computed => quote!(#separator, #computed),
        }
    });
    quote!(::core::concat!(#(#lines),*))
}

/// The known name that `name` is probably a misspelling of.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.into_iter().map(|candidate| (edit_distance(name, candidate), candidate));
    scored.filter(|&(distance, _)| distance <= name.len().div_ceil(4).min(2)).min().map(|(_, candidate)| candidate)
}

/// Counts insertions, deletions, replacements and swaps of neighbours.
pub fn edit_distance(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let mut table: Vec<Vec<usize>> = (0..=a.len()).map(|i| (i..=i + b.len()).collect()).collect();
    for i in 1..=a.len() {
        for j in 1..=b.len() {
            let replaced = table[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            table[i][j] = replaced.min(table[i - 1][j] + 1).min(table[i][j - 1] + 1);
            if i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] {
                table[i][j] = table[i][j].min(table[i - 2][j - 2] + 1);
            }
        }
    }
    table[a.len()][b.len()]
}

/// The error for a name that is none of the `known` ones. `what` is a noun, such as "option".
pub fn unknown(what: &str, ident: &Ident, known: &[impl AsRef<str>]) -> Error {
    let name = name_of(ident);
    let quoted: Vec<_> = known.iter().map(|name| format!("`{}`", name.as_ref())).collect();
    let advice = match (closest(&name, known.iter().map(AsRef::as_ref)), &quoted[..]) {
        (_, []) => "there are none, so remove it".to_owned(),
        (_, [only]) => format!("write {only}"),
        (Some(near), _) if name.len() > 2 => format!("did you mean `{near}`?"),
        (_, [others @ .., last]) => format!("write {} or {last}", others.join(", ")),
    };
    Error::new(ident.span(), format!("unknown {what} `{name}`; {advice}"))
}

/// Leaves a reference to a static for the linker to collect.
pub fn submit(item: &Ident) -> TokenStream {
    quote!(::bprop::__private::inventory::submit!(&#item);)
}

/// Keeps a function out of its adapters, in each of which it would be optimised again, unless its author has chosen.
pub fn keep_apart(attributes: &mut Vec<Attribute>) {
    if !attributes.iter().any(|attribute| attribute.path().is_ident("inline")) {
        attributes.push(syn::parse_quote!(#[inline(never)]));
    }
}

/// An expression for the place where the macro is used.
pub fn source_location() -> TokenStream {
    quote!(::bprop::SourceLocation::of(::core::file!(), ::core::line!()))
}
