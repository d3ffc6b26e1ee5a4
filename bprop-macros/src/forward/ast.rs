//! The model of a forward pass: the functions of the `impl` block that have a meaning.

use proc_macro2::TokenStream;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Error, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Lifetime, Result, ReturnType, Signature, Type,
    TypeParamBound, WherePredicate,
};

use crate::syntax::{Parameter, edit_distance, is_named, item_type, type_arguments, type_name, ungrouped};

pub const FUNCTIONS: [&str; 11] = [
    "element",
    "compose",
    "view",
    "infer",
    "kernel",
    "output_dtype",
    "validate",
    "tangent",
    "contracted_axes",
    "bucket",
    "samples",
];

/// Beside `element`, `compose`, `view` or `kernel` these names are free for helpers.
pub const OTHER_PASSES: [&str; 4] = ["summation", "row_kernel", "array_kernel", "handover"];
/// These two may stand beside `kernel` together.
pub const ROW_SHORTCUT: [&str; 2] = ["uses_row_kernel", "row_kernel"];

/// The attributes that make a function the composition for some dtypes.
const VARIANTS: [&str; 2] = ["complex", "half"];

/// The word of such an attribute.
pub fn variant_of(attribute: &Attribute) -> Option<&Ident> {
    attribute.path().get_ident().filter(|word| VARIANTS.iter().any(|variant| *word == variant))
}

pub struct Forward {
    pub primitive: Type,
    pub pass: Pass,
    /// A `compose` beside `kernel` or `element`.
    pub meaning: Option<Function>,
    pub validate: Option<Function>,
    pub tangent: Option<Function>,
    pub contracted_axes: Option<Function>,
    pub bucket: Option<Function>,
    pub samples: Option<Function>,
    /// The compositions that are marked `#[complex]` or `#[half]`, each with that word.
    pub variants: Vec<(Ident, Function)>,
}

pub enum Pass {
    Element {
        element: Function,
        output_dtype: Option<Function>,
    },
    Compose(Function),
    View(Function),
    Summation(Function),
    Rows(Function),
    Kernel {
        infer: Function,
        kernel: Function,
        rows: Option<RowShortcut>,
    },
    Handover(Function),
    /// Without `infer`, the result is the first input.
    Arrays {
        infer: Option<Function>,
        kernel: Function,
        handover: Option<Function>,
    },
}

/// A row kernel that takes the place of `kernel` in some calls.
pub struct RowShortcut {
    pub condition: Function,
    pub kernel: Function,
}

pub struct Function {
    pub signature: Box<Signature>,
    pub takes_self: bool,
    /// Those after `self`, with named lifetimes erased.
    pub parameters: Vec<Parameter>,
    pub dtypes: Vec<DTypeParameter>,
}

/// A type parameter, which stands for a dtype.
pub struct DTypeParameter {
    pub ident: Ident,
    pub bound: Bound,
}

/// Of several bounds the first counts. Later ones come last, since a user may have traits of their names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Real,
    Number,
    Element,
    Half,
    Field,
    Storable,
}

impl Forward {
    pub fn parse(options: TokenStream, item: &ItemImpl) -> Result<Self> {
        if !options.is_empty() {
            return Err(Error::new_spanned(options, "`#[forward]` takes no options; remove them"));
        }
        if let Some((path, _)) = &item.trait_ {
            return Err(Error::new_spanned(path, "`#[forward]` implements the trait itself: write `impl Name`"));
        }
        let mut functions = Functions::parse(item)?;
        let pass = functions.pass(item)?;
        let [meaning, validate, tangent, contracted_axes, bucket, samples] =
            ["compose", "validate", "tangent", "contracted_axes", "bucket", "samples"].map(|name| functions.take(name));
        if let Some(Function { signature, .. }) = functions.0.first() {
            let message = match signature.ident.to_string().as_str() {
                "output_dtype" => "`output_dtype` belongs with `element`; remove it".to_owned(),
                "uses_row_kernel" => {
                    "`uses_row_kernel` chooses between `row_kernel` and `kernel`; write both".to_owned()
                }
                name => format!("a primitive has one forward pass; remove `{name}`, or rename it if it is a helper"),
            };
            return Err(Error::new(signature.ident.span(), message));
        }
        Ok(Self {
            primitive: (*item.self_ty).clone(),
            pass,
            meaning,
            validate,
            tangent,
            contracted_axes,
            bucket,
            samples,
            variants: variants(item)?,
        })
    }
}

fn variants(item: &ItemImpl) -> Result<Vec<(Ident, Function)>> {
    let mut found = Vec::<(Ident, Function)>::new();
    for function in functions(item) {
        for word in function.attrs.iter().filter_map(variant_of) {
            if found.iter().any(|(other, _)| other == word) {
                return Err(Error::new(word.span(), format!("`#[{word}]` is given twice; keep one")));
            }
            found.push((word.clone(), Function::parse(&function.sig)?));
        }
    }
    Ok(found)
}

fn functions(item: &ItemImpl) -> impl Iterator<Item = &ImplItemFn> + Clone {
    item.items.iter().filter_map(|item| if let ImplItem::Fn(function) = item { Some(function) } else { None })
}

struct Functions(Vec<Function>);

impl Functions {
    fn parse(item: &ItemImpl) -> Result<Self> {
        let signatures =
            functions(item).filter(|f| !f.attrs.iter().any(|one| variant_of(one).is_some())).map(|f| &f.sig);
        let has = |name: &str| signatures.clone().any(|signature| signature.ident == name);
        let mut names = FUNCTIONS.to_vec();
        if ROW_SHORTCUT.into_iter().all(has) {
            names.extend(ROW_SHORTCUT);
        }
        if !["element", "compose", "view", "kernel"].into_iter().any(has) {
            names.extend(OTHER_PASSES);
        }
        let (known, helpers): (Vec<_>, Vec<_>) =
            signatures.partition(|signature| names.iter().any(|name| signature.ident == name));
        let absent = || names.iter().filter(|name| known.iter().all(|signature| signature.ident != name));
        for Signature { ident, .. } in helpers {
            if let Some(near) = absent().find(|name| edit_distance(&ident.to_string(), name) == 1) {
                let message =
                    format!("did you mean `{near}`? If `{ident}` is a helper, move it to another `impl` block");
                return Err(Error::new(ident.span(), message));
            }
        }
        known.into_iter().map(Function::parse).collect::<Result<_>>().map(Self)
    }

    fn take(&mut self, name: &str) -> Option<Function> {
        let position = self.0.iter().position(|function| function.signature.ident == name)?;
        Some(self.0.remove(position))
    }

    fn pass(&mut self, item: &ItemImpl) -> Result<Pass> {
        if let Some(element) = self.take("element") {
            return Ok(Pass::Element { element, output_dtype: self.take("output_dtype") });
        }
        let has_kernel = self.0.iter().any(|function| function.signature.ident == "kernel");
        let compose = (!has_kernel).then(|| self.take("compose")).flatten();
        if let Some(pass) = compose.map(Pass::Compose).or_else(|| self.take("view").map(Pass::View)) {
            return Ok(pass);
        }
        if let Some(summation) = self.take("summation") {
            return Ok(Pass::Summation(summation));
        }
        if let Some(kernel) = self.take("array_kernel") {
            return Ok(Pass::Arrays { infer: self.take("infer"), kernel, handover: self.take("handover") });
        }
        let lone = |function: Function, message| Err(Error::new(function.signature.ident.span(), message));
        match (self.take("infer"), self.take("kernel")) {
            (Some(infer), Some(kernel)) => {
                let rows = self.take("row_kernel").and_then(|kernel| Some((kernel, self.take("uses_row_kernel")?)));
                Ok(Pass::Kernel {
                    infer,
                    kernel,
                    rows: rows.map(|(kernel, condition)| RowShortcut { condition, kernel }),
                })
            }
            (Some(infer), None) => lone(infer, "`infer` needs a `fn kernel` beside it, which writes the outputs"),
            (None, Some(kernel)) => lone(kernel, "`kernel` needs a `fn infer` beside it, which describes the outputs"),
            (None, None) if let Some(kernel) = self.take("row_kernel") => Ok(Pass::Rows(kernel)),
            (None, None) if let Some(handover) = self.take("handover") => Ok(Pass::Handover(handover)),
            (None, None) => {
                let message =
                    "no forward pass: write `fn element`, `fn compose`, `fn view`, or `fn infer` and `fn kernel`";
                Err(Error::new_spanned(&item.self_ty, message))
            }
        }
    }
}

struct EraseLifetimes;

impl VisitMut for EraseLifetimes {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident != "static" {
            *lifetime = Lifetime::new("'_", lifetime.span());
        }
    }
}

impl Function {
    fn parse(signature: &Signature) -> Result<Self> {
        let receiver = signature.receiver();
        if let Some(receiver) =
            receiver.filter(|receiver| !matches!(receiver.kind, syn::ReceiverKind::Reference(_, _, None)))
        {
            return Err(Error::new_spanned(receiver, "a primitive is shared between calls: write `&self`"));
        }
        let typed = signature.inputs.iter().filter(|argument| matches!(argument, FnArg::Typed(_)));
        let mut parameters = typed.map(Parameter::parse).collect::<Result<Vec<_>>>()?;
        parameters.iter_mut().for_each(|parameter| EraseLifetimes.visit_type_mut(&mut parameter.ty));
        let dtypes = signature.generics.type_params().map(|parameter| DTypeParameter::parse(parameter, signature));
        let dtypes = dtypes.collect::<Result<_>>()?;
        Ok(Self { signature: Box::new(signature.clone()), takes_self: receiver.is_some(), parameters, dtypes })
    }

    /// The parameters of a row kernel that are inputs. The output and the length of a row follow them.
    pub fn row_inputs(&self) -> &[Parameter] {
        &self.parameters[..self.parameters.len().saturating_sub(2)]
    }

    /// The type that it returns, or the members of a tuple of two to six.
    pub fn results(&self) -> Vec<&Type> {
        let ReturnType::Type(_, ty) = &self.signature.output else { return Vec::new() };
        match ungrouped(ty) {
            Type::Tuple(tuple) if (2..=6).contains(&tuple.elems.len()) => tuple.elems.iter().collect(),
            only => vec![only],
        }
    }

    /// The inputs and the outputs of a kernel.
    pub fn split_outputs(&self) -> (&[Parameter], &[Parameter]) {
        self.parameters.split_at(self.parameters.iter().position(is_output).unwrap_or(self.parameters.len()))
    }
}

pub fn is_output(parameter: &Parameter) -> bool {
    type_name(item_type(&parameter.ty)).is_some_and(|name| {
        ["Out", "Unfilled", "ResidualSlot"].contains(&name.as_str()) || name.starts_with("ArrayViewMut")
    })
}

/// Whether a parameter of `infer` receives an input's data, and not only its abstract.
pub fn reads_data(parameter: &Parameter) -> bool {
    !is_named(item_type(&parameter.ty), "Abstract")
}

impl DTypeParameter {
    fn parse(parameter: &syn::TypeParam, signature: &Signature) -> Result<Self> {
        let ident = &parameter.ident;
        let predicates = signature.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let in_where_clause = predicates.filter_map(|predicate| match predicate {
            WherePredicate::Type(predicate) if is_named(&predicate.bounded_ty, &ident.to_string()) => {
                Some(&predicate.bounds)
            }
            _ => None,
        });
        let bounds = parameter.bounds.iter().chain(in_where_clause.flatten()).filter_map(|bound| {
            let TypeParamBound::Trait(bound) = bound else { return None };
            match bound.path.segments.last()?.ident.to_string().as_str() {
                "Real" => Some(Bound::Real),
                "Number" => Some(Bound::Number),
                "Element" => Some(Bound::Element),
                "Half" => Some(Bound::Half),
                "Field" => Some(Bound::Field),
                "Storable" => Some(Bound::Storable),
                _ => None,
            }
        });
        let message =
            format!("say which dtypes this takes: write `{ident}: Real`, `{ident}: Number` or `{ident}: Element`");
        Ok(Self { ident: ident.clone(), bound: bounds.min().ok_or_else(|| Error::new(ident.span(), message))? })
    }

    fn is(&self, ty: &Type) -> bool {
        matches!(ungrouped(ty), Type::Path(path) if path.qself.is_none() && path.path.is_ident(&self.ident))
    }

    fn is_part_of(&self, ty: &Type) -> bool {
        is_named(ty, "Complex") && type_arguments(ty).next().is_some_and(|part| self.is(part))
    }

    /// The positions of the parameters whose elements have this type, or are complex numbers of it.
    pub fn positions_in(&self, parameters: &[Parameter]) -> Vec<usize> {
        positions(parameters, |ty| self.is(ty) || self.is_part_of(ty))
    }

    /// The positions of the latter alone.
    pub fn complex_positions_in(&self, parameters: &[Parameter]) -> Vec<usize> {
        positions(parameters, |ty| self.is_part_of(ty))
    }
}

fn positions(parameters: &[Parameter], is_element: impl Fn(&Type) -> bool) -> Vec<usize> {
    let holds =
        |ty: &Type| is_element(ty) || (!is_named(ty, "Residual") && type_arguments(ty).next().is_some_and(&is_element));
    (0..parameters.len()).filter(|&position| holds(item_type(&parameters[position].ty))).collect()
}
