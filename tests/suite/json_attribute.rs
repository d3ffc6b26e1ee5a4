//! An attribute as a reference case writes it.

use bprop::AttributeValue;
use serde_json::Value;

pub fn attribute(value: &Value) -> AttributeValue {
    match value {
        Value::Bool(flag) => AttributeValue::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or(AttributeValue::Float(number.as_f64().unwrap()), AttributeValue::Int)
        }
        Value::String(text) => AttributeValue::Text(text.clone()),
        Value::Array(items) => AttributeValue::List(items.iter().map(attribute).collect()),
        _ => AttributeValue::Null,
    }
}
