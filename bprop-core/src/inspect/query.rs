//! Chooses the call whose rule is looked at.

use std::sync::Arc;

use super::Expansion;
use super::expansion::Expanded;
use crate::check::sample_calls;
use crate::error::{contain_panic, did_you_mean};
use crate::plan::Call;
use crate::primitive::Mask;
use crate::primitive::{Erased, Groups, Op};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::{
    Abstract, Argument, Arity, AttributeValue, DType, DTypeExt, Declaration, Result, Shape, Tensor, declaration,
    ensure, error,
};

/// A call of a primitive, whose rule is to be [explained](Self::explain) or [expanded](Self::expand).
///
/// Without [`inputs`](Self::inputs) or [`shapes`](Self::shapes), it is one of the primitive's samples.
///
/// ```
/// # use bprop::inspect::RuleQuery;
/// let query = RuleQuery::new("Mul")?.shapes([[2, 3], [2, 3]]).wrt(["x"]);
/// assert!(query.explain()?.contains("x.grad = dout * y"));
/// assert_eq!(query.expand()?.operations()[0].declaration().name(), "Mul");
/// # Ok::<(), bprop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `explain` or `expand` is called"]
pub struct RuleQuery {
    pub(super) declaration: &'static Declaration,
    attributes: Vec<(String, AttributeValue)>,
    inputs: Inputs,
    outputs: Option<Vec<Abstract>>,
    dtype: Option<DType>,
    wrt: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
enum Inputs {
    Sample,
    Shapes(Vec<Shape>),
    Abstracts(Vec<Argument<Abstract>>),
}

/// A call of a primitive that has been found, or that the registry does not list.
pub fn query_of(declaration: &'static Declaration) -> RuleQuery {
    RuleQuery { declaration, attributes: Vec::new(), inputs: Inputs::Sample, outputs: None, dtype: None, wrt: None }
}

impl RuleQuery {
    /// A call of the primitive `name`. The error for an unknown one gives the nearest names.
    pub fn new(name: &str) -> Result<Self> {
        declaration(name).map(query_of)
    }

    /// Sets an attribute. The others take their defaults, or the values of the sample.
    pub fn attribute(mut self, name: &str, value: AttributeValue) -> Self {
        self.attributes.push((name.into(), value));
        self
    }

    /// Sets the abstracts of each declared input.
    pub fn inputs(self, inputs: impl IntoIterator<Item: Into<Argument<Abstract>>>) -> Self {
        Self { inputs: Inputs::Abstracts(inputs.into_iter().map(Into::into).collect_cold()), ..self }
    }

    /// Sets only the shape of each input tensor, in order; the dtypes are those of a sample. Shapes beyond one for each
    /// plain input go to the optional inputs, and then to the tuples.
    pub fn shapes(self, shapes: impl IntoIterator<Item: Into<Shape>>) -> Self {
        Self { inputs: Inputs::Shapes(shapes.into_iter().map(Into::into).collect_cold()), ..self }
    }

    /// Sets the dtype of every float input. A complex input takes its precision.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Sets the abstracts of the outputs, which only a primitive whose shapes depend on data needs.
    pub fn outputs(self, outputs: impl IntoIterator<Item = Abstract>) -> Self {
        Self { outputs: Some(outputs.into_iter().collect()), ..self }
    }

    /// Asks only for the gradients of the inputs with these names, rather than for all.
    pub fn wrt(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { wrt: Some(names.into_iter().map(Into::into).collect_cold()), ..self }
    }

    /// A page on the rule: which one resolves and why, its formulas, what the tape saves for it, and what fuses.
    pub fn explain(&self) -> Result<String> {
        super::explain::explain(self)
    }

    /// The rule as a list of calls of primitives. A missing rule is an error, and so is one that branches on data.
    pub fn expand(&self) -> Result<Expansion> {
        Expansion::of(&self.expanded()?)
    }

    pub(super) fn is_sampled(&self) -> bool {
        matches!(self.inputs, Inputs::Sample)
    }

    pub(super) fn expanded(&self) -> Result<Expanded> {
        Scope::current().watching(None).enter(|| {
            let call = self.call()?;
            let needs = self.needs(&call).map_err(|error| error.within(self.declaration.name, None))?;
            Expanded::new(call, needs)
        })
    }

    pub(super) fn call(&self) -> Result<Arc<Call>> {
        let find = || match &self.inputs {
            Inputs::Sample => self.sampled(),
            Inputs::Shapes(shapes) => self.shaped(shapes),
            Inputs::Abstracts(arguments) => self.given(arguments),
        };
        contain_panic(find).map_err(|error| error.within(self.declaration.name, None))
    }

    /// The primitive with the given attributes, and those of `model` or the defaults for the others.
    fn primitive(&self, model: Option<&Op>) -> Result<Arc<dyn Erased>> {
        let mut all: Vec<_> = self.attributes.iter().map(|(name, value)| (&**name, value.clone())).collect_cold();
        let names = self.declaration.attributes.iter().map(|attribute| attribute.name);
        let inherited = names.zip(model.map(|op| op.primitive.values()).unwrap_or_default());
        all.extend(inherited.filter(|(name, _)| self.attributes.iter().all(|(given, _)| given != name)));
        Ok(self.declaration.instantiate(&all)?.into())
    }

    fn samples(&self) -> Vec<(Op, Vec<Tensor>)> {
        sample_calls(self.declaration, self.primitive(None).ok())
    }

    fn sampled(&self) -> Result<Arc<Call>> {
        let call = |(model, inputs): (Op, Vec<Tensor>)| {
            let op = Op { primitive: self.primitive(Some(&model))?, groups: model.groups };
            let data = inputs.iter().map(Tensor::concrete).collect_cold::<Result<Vec<_>>>()?;
            let outputs = op.as_ref().declaration().shape_depends_on_data.then(|| Call::on(op.as_ref(), &data));
            let outputs =
                outputs.transpose()?.map(|call| call.outputs.iter().map(|meta| self.retyped(meta)).collect_cold());
            self.bind(&op, data.iter().map(|array| array.meta().clone()).collect_cold(), outputs)
        };
        first_success(self.samples().into_iter().map(call)).unwrap_or_else(|| {
            self.primitive(None).and(Err(error!(Value, "there is no sample, so the inputs' shapes must be given")))
        })
    }

    fn shaped(&self, shapes: &[Shape]) -> Result<Arc<Call>> {
        let op = Op { primitive: self.primitive(None)?, groups: groups_of(self.declaration, shapes.len())? };
        let samples = self.samples();
        let model = |name: &str| {
            let mut inputs = samples.iter().flat_map(|(op, inputs)| op.as_ref().owners().zip(inputs));
            inputs.find(|(owner, _)| owner.name == name)?.1.known_meta().cloned()
        };
        // Without a sample, an input that has no gradient may be of any kind.
        let call = |other: DType| {
            let meta = |(input, shape): (&crate::InputDeclaration, &Shape)| {
                let mut meta = model(input.name)
                    .unwrap_or_else(|| Abstract::new(if input.differentiable { DType::F64 } else { other }, shape));
                meta.shape = shape.clone();
                let entries = meta.entries as usize;
                meta.sparse_format()
                    .map_or(Ok(meta.clone()), |format| Abstract::sparse(format, meta.dtype, shape, entries))
            };
            self.bind(
                &op,
                op.as_ref().owners().zip(shapes).map(meta).collect_cold::<Result<_>>()?,
                self.outputs.clone(),
            )
        };
        call(DType::F64).or_else(|error| call(DType::I64).or_else(|_| call(DType::Bool)).or(Err(error)))
    }

    fn given(&self, arguments: &[Argument<Abstract>]) -> Result<Arc<Call>> {
        let (declaration, count) = (self.declaration, arguments.len());
        ensure!(count <= declaration.inputs.len(), Type, "{count} inputs are too many for {declaration}");
        let mut groups: Groups = arguments.iter().map(|argument| argument.as_slice().len() as u32).collect_cold();
        groups.resize(declaration.inputs.len(), 0);
        for (input, &count) in declaration.inputs.iter().zip(&groups) {
            let fits = count == 1 || input.arity == Arity::Tuple || (count == 0 && input.arity == Arity::Optional);
            ensure!(fits, Type, "`{}` is one tensor, but has {count} abstracts", input.name);
        }
        let inputs = arguments.iter().flat_map(Argument::as_slice).cloned().collect_cold();
        self.bind(&Op { primitive: self.primitive(None)?, groups }, inputs, self.outputs.clone())
    }

    fn retyped(&self, meta: &Abstract) -> Abstract {
        let mut meta = meta.clone();
        let wanted = self.dtype.filter(|_| meta.dtype.has_gradient());
        meta.dtype =
            wanted.and_then(|to| if meta.dtype.is_complex() { to.complex() } else { Some(to) }).unwrap_or(meta.dtype);
        meta
    }

    fn bind(&self, op: &Op, inputs: Vec<Abstract>, outputs: Option<Vec<Abstract>>) -> Result<Arc<Call>> {
        let inputs: Vec<Abstract> = inputs.iter().map(|meta| self.retyped(meta)).collect_cold();
        let is_known = outputs.is_some() || !self.declaration.shape_depends_on_data;
        ensure!(is_known, Value, "the shapes of its outputs depend on data; give those too, or take its sample");
        let outputs = outputs.unwrap_or_default();
        inputs.iter().chain(&outputs).try_for_each(Abstract::require_within_limit)?;
        let call = Call::with_outputs(op.as_ref(), &Vec::from_iter(&inputs), &Vec::from_iter(&outputs))?;
        let count = call.outputs.len();
        crate::engine::graph::require_output_count(self.declaration.output_count().unwrap_or(count), count)?;
        Ok(call)
    }

    pub(super) fn needs(&self, call: &Call) -> Result<Mask> {
        let owners = || call.op.as_ref().owners().zip(call.tensors()).zip(&call.carries);
        let flows = |meta: &Abstract, carries: bool| carries && meta.dtype.has_gradient();
        for name in self.wrt.iter().flatten() {
            let known = || self.declaration.inputs.iter().map(|input| input.name);
            ensure!(known().any(|known| known == name), Value, "no input `{name}`{}", did_you_mean(name, known()));
            let has_gradient = owners().any(|((input, meta), &carries)| input.name == name && flows(meta, carries));
            ensure!(has_gradient, Value, "`{name}` has no gradient in this call");
        }
        let is_asked = |name: &str| self.wrt.as_ref().is_none_or(|names| names.iter().any(|asked| asked == name));
        Ok(owners().map(|((input, meta), &carries)| is_asked(input.name) && flows(meta, carries)).collect_cold())
    }
}

/// The first success, or else the first failure.
fn first_success<T>(mut attempts: impl Iterator<Item = Result<T>>) -> Option<Result<T>> {
    Some(attempts.next()?.or_else(|error| attempts.find_map(Result::ok).ok_or(error)))
}

/// Shares `count` tensors among the inputs.
fn groups_of(declaration: &Declaration, count: usize) -> Result<Groups> {
    let having = |arity| declaration.inputs.iter().filter(|input| input.arity == arity).count();
    let (spare, tuples) = (count.saturating_sub(having(Arity::One)), having(Arity::Tuple).max(1));
    let mut optional = spare.min(having(Arity::Optional));
    let each = (spare - optional) / tuples;
    let share = |input: &crate::InputDeclaration| match input.arity {
        Arity::One => 1,
        Arity::Optional if optional == 0 => 0,
        Arity::Optional => {
            optional -= 1;
            1
        }
        Arity::Tuple => each as u32,
    };
    let groups: Groups = declaration.inputs.iter().map(share).collect_cold();
    ensure!(groups.iter().sum::<u32>() as usize == count, Value, "{count} shapes do not fit {declaration}");
    Ok(groups)
}
