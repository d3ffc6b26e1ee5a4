//! What a function value runs: a graph, or something that makes one once the arguments are known.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use super::{Graph, Kind, Type};
use crate::Result;
use crate::util::{fresh_id, lock};

/// MindSpore's `MetaFuncGraph`: a function whose graph depends on its arguments.
pub(crate) trait MetaGraph: Send + Sync {
    /// Makes the graph, as MindSpore's `GenerateFuncGraph` does.
    fn generate(&self, arguments: &[Type]) -> Result<Code>;

    /// Whether it needs the abstracts of tensors, rather than only the number of arguments.
    fn needs_abstracts(&self) -> bool {
        true
    }

    /// Whether the graph that it makes may call a collective.
    fn has_collectives(&self) -> bool {
        false
    }
}

pub(crate) enum Body {
    Graph(Graph),
    Meta(Arc<dyn MetaGraph>),
}

/// A map from graphs to graphs.
#[derive(Clone, PartialEq)]
pub(crate) enum Transform {
    /// The k-transform. `active` says which captures and then which parameters need gradients; those past its end
    /// do. With `own_rules` the policy is ignored.
    Reverse {
        active: Vec<bool>,
        own_rules: bool,
    },
    Tangent,
}

#[derive(Clone)]
pub(crate) struct Code(Arc<Inner>);

struct Inner {
    id: u64,
    name: Arc<str>,
    body: Body,
    has_collectives: bool,
    /// What the transforms made of it, with the stamp of the settings that they did so under.
    transformed: Mutex<Vec<(Transform, u64, Code)>>,
}

impl Code {
    pub(crate) fn new(name: impl Into<Arc<str>>, body: Body) -> Self {
        if let (Body::Graph(graph), true) = (&body, cfg!(debug_assertions)) {
            assert_eq!(graph.validate().map_err(|error| error.to_string()), Ok(()));
        }
        let has_collectives = match &body {
            Body::Meta(meta) => meta.has_collectives(),
            Body::Graph(graph) => graph.body.iter().any(|stmt| match &stmt.kind {
                Kind::Primitive(site) => site.op.as_ref().declaration().collective,
                Kind::Closure(code) => code.has_collectives(),
                _ => false,
            }),
        };
        Self(Arc::new(Inner {
            id: fresh_id(),
            name: name.into(),
            body,
            has_collectives,
            transformed: Mutex::default(),
        }))
    }

    /// A function of the first `bound` arguments of another. Its captures are that function and those arguments.
    pub(crate) fn partial(bound: usize) -> Self {
        Self::new("Partial", Body::Meta(Arc::new(Partial { bound })))
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub(crate) fn body(&self) -> &Body {
        &self.0.body
    }

    /// Whether it calls a collective, or makes a function that does.
    pub(crate) fn has_collectives(&self) -> bool {
        self.0.has_collectives
    }

    /// The result of a transform, which is made only once for the settings that have this stamp.
    pub(crate) fn transformed(
        &self,
        transform: &Transform,
        stamp: u64,
        make: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        if let Some(made) = lock(&self.0.transformed).iter().find(|made| made.0 == *transform && made.1 == stamp) {
            return Ok(made.2.clone());
        }
        let code = make()?;
        let mut made = lock(&self.0.transformed);
        made.retain(|made| made.1 == stamp);
        made.push((transform.clone(), stamp, code.clone()));
        Ok(code)
    }
}

/// The name of a function as its author wrote it, without what the transforms put around it.
pub(crate) fn source_name(name: &str) -> &str {
    let inner = ["K(", "F(", "tape("].iter().find_map(|wrapper| name.strip_prefix(wrapper)?.strip_suffix(')'));
    inner.map_or(name, source_name)
}

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Code {}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.id);
    }
}

struct Partial {
    bound: usize,
}

impl MetaGraph for Partial {
    fn generate(&self, arguments: &[Type]) -> Result<Code> {
        let mut graph = Graph::default();
        let inputs = graph.add_captures(1 + self.bound).chain(graph.add_params(arguments.len()));
        graph.output = graph.push(Kind::Call, inputs);
        Ok(Code::new("Partial", Body::Graph(graph)))
    }

    fn needs_abstracts(&self) -> bool {
        false
    }
}
