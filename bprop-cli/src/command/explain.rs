//! `bprop explain`

use bprop::inspect::RuleQuery;
use bprop::{Attribute, AttributeValue, DType, Result, Shape, ensure, error};
use clap::Args;

use super::output::{Status, print, status};
use super::settings::primitive_name;
use crate::case::{attribute, within};

#[derive(Args)]
pub struct Explain {
    /// The primitive
    #[arg(value_parser = primitive_name)]
    name: &'static str,
    /// The shape of each input tensor, such as 2x3,3x4 or 5,scalar [default: those of a sample]
    #[arg(long, value_delimiter = ',', value_parser = shape)]
    shapes: Option<Vec<Shape>>,
    /// An attribute, whose value is JSON or a bare word (repeatable)
    #[arg(long = "attr", value_name = "KEY=VALUE", value_parser = named_attribute)]
    attributes: Vec<(String, AttributeValue)>,
    /// The inputs whose gradients are needed [default: all]
    #[arg(long, value_name = "INPUT", value_delimiter = ',')]
    wrt: Option<Vec<String>>,
    /// The dtype of the float inputs [default: that of a sample]
    #[arg(long, value_parser = |name: &str| DType::from_value(&AttributeValue::Text(name.into())))]
    dtype: Option<DType>,
}

fn shape(text: &str) -> Result<Shape> {
    let extents = text.trim().split('x').filter(|_| text.trim() != "scalar").map(str::parse);
    extents.collect::<Result<_, _>>().map_err(|_| error!(Value, "a shape is like `2x3`, `5` or `scalar`"))
}

fn named_attribute(text: &str) -> Result<(String, AttributeValue)> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    ensure!(!name.is_empty(), Value, "an attribute is like `axis=1` or `axis=[0,1]`");
    let value = serde_json::from_str(value).unwrap_or_else(|_| serde_json::Value::from(value));
    Ok((name.into(), attribute(&value).map_err(|error| within(name, error))?))
}

impl Explain {
    pub fn run(self) -> Status {
        let mut query = RuleQuery::new(self.name)?;
        query = self.attributes.into_iter().fold(query, |query, (name, value)| query.attribute(&name, value));
        query = self.shapes.into_iter().fold(query, RuleQuery::shapes);
        query = self.wrt.into_iter().fold(query, RuleQuery::wrt);
        query = self.dtype.into_iter().fold(query, RuleQuery::dtype);
        print(query.explain()?).and(status(0))
    }
}
