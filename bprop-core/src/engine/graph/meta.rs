//! Graphs that are made only once abstracts are known: a primitive's rule, and its forward derivative.

use std::sync::Arc;

use crate::ir::{Body, Code, Graph, Kind, MetaGraph, Site, Type};
use crate::plan::Call;
use crate::primitive::Mask;
use crate::primitive::Op;
use crate::rule::anomaly;
use crate::rule::expander::{expand_for, expand_tangent};
use crate::rule::registry::{own_rule, resolve_declared};
use crate::scope::Scope;
use crate::util::CollectCold;
use crate::{Abstract, BpropHandle, Result, Source, error};

/// The transform of a meta graph, which is that of whatever it generates. It takes `factor` times the arguments.
pub(super) fn lazily(
    meta: &Arc<dyn MetaGraph>,
    factor: usize,
    transform: impl Fn(&Code) -> Result<Code> + Send + Sync + 'static,
) -> Body {
    struct Transformed<F>(Arc<dyn MetaGraph>, usize, F);
    impl<F: Fn(&Code) -> Result<Code> + Send + Sync> MetaGraph for Transformed<F> {
        fn generate(&self, arguments: &[Type]) -> Result<Code> {
            self.2(&self.0.generate(&arguments[..arguments.len() / self.1])?)
        }
        fn needs_abstracts(&self) -> bool {
            self.0.needs_abstracts()
        }
        fn has_collectives(&self) -> bool {
            self.0.has_collectives()
        }
    }
    Body::Meta(Arc::new(Transformed(meta.clone(), factor, transform)))
}

fn abstracts(types: &[Type]) -> Vec<&Abstract> {
    types.iter().flat_map(Type::elements).filter_map(Type::meta).collect_cold()
}

fn is_present(gradient: &Type) -> bool {
    matches!(gradient, Type::Tensor(_))
}

/// MindSpore's `BpropMetaFuncGraph`: a primitive with its rule, or with the error of having none.
struct BpropMeta {
    op: Op,
    handle: Result<BpropHandle>,
    needs: Mask,
    scope: Scope,
}

impl MetaGraph for BpropMeta {
    fn generate(&self, arguments: &[Type]) -> Result<Code> {
        let [inputs @ .., out, dout] = arguments else { return Err(error!(General, "a rule takes `out` and `dout`")) };
        self.scope.resume(|| {
            let call = Call::with_outputs(self.op.as_ref(), &abstracts(inputs), &abstracts(std::slice::from_ref(out)))?;
            let needs: Mask =
                self.needs.iter().zip(&call.carries).map(|(&needed, &carries)| needed && carries).collect_cold();
            let douts = dout.elements().into_iter().zip(&call.outputs);
            let present: Mask = douts
                .map(|(dout, meta)| (is_present(dout) || self.has_collectives()) && meta.dtype.has_gradient())
                .collect_cold();
            if !needs.contains(&true) || !present.contains(&true) {
                return Ok(nothing_flows(arguments.len()));
            }
            let handle = self.handle.as_ref().map_err(Clone::clone)?;
            Ok(expand_for(&call, handle, &needs, &present, dout.elements().into_iter().map(Type::meta))?.code.clone())
        })
    }

    fn has_collectives(&self) -> bool {
        self.op.as_ref().declaration().collective
    }
}

fn nothing_flows(params: usize) -> Code {
    let mut graph = Graph::default();
    graph.add_params(params);
    graph.output = graph.push(Kind::Zero, []);
    Code::new("zero", Body::Graph(graph))
}

/// A graph of n + 2 parameters that calls a rule on them all. The rule does not run yet.
fn wrap(site: &Site, needs: Mask, handle: Result<BpropHandle>) -> Code {
    wrap_in(site.scope.clone(), site, needs, handle)
}

fn wrap_in(scope: Scope, site: &Site, needs: Mask, handle: Result<BpropHandle>) -> Code {
    let declaration = site.op.as_ref().declaration();
    let meta = BpropMeta { op: site.op.clone(), handle, needs, scope };
    let mut graph = Graph::default();
    graph.flags.wraps_bprop = true;
    graph.flags.re_auto_monad = declaration.side_effect_backprop;
    let params = graph.add_params(declaration.inputs.len() + 2);
    let rule =
        graph.push(Kind::Closure(Code::new(format!("rule of {}", declaration.name), Body::Meta(Arc::new(meta)))), []);
    graph.output = graph.push(Kind::Call, std::iter::once(rule).chain(params));
    Code::new(format!("bprop of {}", declaration.name), Body::Graph(graph))
}

/// MindSpore's `GetBpropMetaFuncGraph`: the wrapper of a call's native rule, if that is the one that resolves.
fn native_wrapper(site: &Site, needs: &Mask) -> Option<Code> {
    let resolution = resolve_declared(site.op.as_ref().declaration()).ok()?;
    (resolution.source() == Source::Native).then(|| wrap(site, needs.clone(), resolution.into_handle()))
}

/// The wrapper of the rule that a call resolves to, at whichever step.
pub(super) fn bprop_wrapper(site: &Site, needs: Mask, own_rules: bool) -> Code {
    let declaration = site.op.as_ref().declaration();
    site.scope.resume(|| match own_rules {
        true => wrap_in(anomaly::transposing(&site.scope), site, needs, own_rule(declaration)),
        false => native_wrapper(site, &needs)
            .unwrap_or_else(|| wrap(site, needs, resolve_declared(declaration).and_then(|found| found.into_handle()))),
    })
}

/// Takes a call's inputs, outputs and the inputs' tangents, and gives the outputs' tangents.
struct TangentMeta(Arc<Site>);

impl MetaGraph for TangentMeta {
    fn generate(&self, arguments: &[Type]) -> Result<Code> {
        let op = self.0.op.as_ref();
        let (inputs, rest) = arguments.split_at(op.input_count());
        let (outs, tangents) = rest.split_at(rest.len() - inputs.len());
        self.0.scope.resume(|| {
            let call = Call::with_outputs(op, &abstracts(inputs), &abstracts(outs))?;
            // A tangent that is zero on this rank may not be on another.
            let moves = |tangent| is_present(tangent) || self.has_collectives();
            let moving: Mask =
                tangents.iter().zip(&call.carries).map(|(tangent, &carries)| carries && moves(tangent)).collect_cold();
            if !moving.contains(&true) || !call.outputs.iter().any(Abstract::is_differentiable) {
                return Ok(nothing_flows(arguments.len()));
            }
            Ok(expand_tangent(&call, &moving)?.code.clone())
        })
    }

    fn has_collectives(&self) -> bool {
        self.0.op.as_ref().declaration().collective
    }
}

pub(super) fn tangent_meta(site: &Arc<Site>) -> Code {
    Code::new(
        format!("tangent of {}", site.op.as_ref().declaration().name),
        Body::Meta(Arc::new(TangentMeta(site.clone()))),
    )
}

#[cfg(test)]
mod tests;
