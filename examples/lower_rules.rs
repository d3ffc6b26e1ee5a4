//! Another framework can use bprop's rules without its engines. This one is a tape over `ndarray`: it has the forward
//! pass of a few primitives, knows no derivative, and interprets the expansions that bprop hands it.

use std::collections::HashMap;

use bprop::inspect::{Operation, RuleQuery, Variable};
use bprop::ndarray::{ArrayD, Axis, Ix2, IxDyn, array};
use bprop::{Abstract, Attribute, AttributeValue, DType, Error, Result, error};

type Array = ArrayD<f64>;

/// The framework's kernels. A call that a rule makes has attributes, and the shape of its result is known.
fn compute(name: &str, inputs: &[&Array], call: Option<&Operation>) -> Result<Array> {
    let attribute = |name| call.and_then(|call| call.attribute(name));
    let shape = call.and_then(|call| call.outputs()[0].meta()).map(|meta| meta.shape().to_vec()).unwrap_or_default();
    let matrix = |x: &Array, flag| {
        let x = x.clone().into_dimensionality::<Ix2>().map_err(Error::caused_by)?;
        Ok::<_, Error>(if attribute(flag) == Some(AttributeValue::Bool(true)) { x.reversed_axes() } else { x })
    };
    Ok(match (name, inputs) {
        ("Add", &[x, y]) => x + y,
        ("Sub", &[x, y]) => x - y,
        ("Mul", &[x, y]) => x * y,
        ("Div", &[x, y]) => x / y,
        ("Neg", &[x]) => -x,
        ("Sin", &[x]) => x.sin(),
        ("Cos", &[x]) => x.cos(),
        ("MatMul", &[x, w]) => matrix(x, "transpose_a")?.dot(&matrix(w, "transpose_b")?).into_dyn(),
        ("Reshape", &[x]) => x.to_shape(shape).map_err(Error::caused_by)?.into_owned(),
        ("BroadcastTo", &[x]) => x + Array::zeros(shape),
        ("ReduceSum", &[x]) => {
            let axes = attribute("axis").map_or(Ok(Vec::new()), |axes| Vec::<usize>::from_value(&axes))?;
            let summed = (0..x.ndim()).rev().filter(|axis| axes.is_empty() || axes.contains(axis));
            let sum = summed.fold(x.clone(), |sum, axis| sum.sum_axis(Axis(axis)));
            sum.into_shape_clone(shape).map_err(Error::caused_by)?
        }
        _ => return Err(error!(General, "this framework has no {name} of {} inputs", inputs.len())),
    })
}

/// The gradient of each input of one call, by the rule of its primitive.
fn backward(name: &str, inputs: &[&Array], out: &Array, dout: &Array) -> Result<Vec<Option<Array>>> {
    let expansion =
        RuleQuery::new(name)?.inputs(inputs.iter().map(|x| Abstract::new(DType::F64, x.shape()))).expand()?;
    let given = expansion.inputs().iter().chain(expansion.outs()).chain(expansion.douts().iter().flatten());
    let mut values: HashMap<usize, Array> =
        given.map(Variable::id).zip(inputs.iter().copied().chain([out, dout]).cloned()).collect();
    let read = |values: &HashMap<usize, Array>, variable: &Variable| match variable.constant() {
        Some(constant) => constant.as_ndarray().map(|view| view.to_owned()),
        None => Ok(values[&variable.id()].clone()),
    };
    for call in expansion.operations() {
        let arguments = call.arguments();
        let operands = arguments.iter().flat_map(|argument| argument.as_slice()).map(|one| read(&values, one));
        let operands = operands.collect::<Result<Vec<Array>>>()?;
        let result = compute(call.declaration().name(), &Vec::from_iter(&operands), Some(call))?;
        values.insert(call.outputs()[0].id(), result);
    }
    expansion.gradients().iter().map(|gradient| gradient.as_ref().map(|one| read(&values, one)).transpose()).collect()
}

/// The gradient of a program's last value in each of the others. Each call reads earlier values, by their positions.
fn gradients(mut values: Vec<Array>, program: &[(&str, &[usize])]) -> Result<Vec<Array>> {
    for (name, reads) in program {
        values.push(compute(name, &Vec::from_iter(reads.iter().map(|&at| &values[at])), None)?);
    }
    let mut sums: Vec<Array> = values.iter().map(|value| Array::zeros(value.shape())).collect();
    sums[values.len() - 1].fill(1.0);
    for (result, (name, reads)) in (0..values.len()).rev().zip(program.iter().rev()) {
        let inputs = Vec::from_iter(reads.iter().map(|&at| &values[at]));
        for (&at, gradient) in reads.iter().zip(backward(name, &inputs, &values[result], &sums[result])?) {
            gradient.into_iter().for_each(|gradient| sums[at] += &gradient);
        }
    }
    Ok(sums)
}

/// Differentiates `sum(sin(x w + b) / b)`, and compares the gradients with those of bprop's own tape.
pub fn main() -> Result<()> {
    use bprop::prelude::*;

    let (x, w) = (array![[0.5, -1.0, 2.0], [1.5, 0.3, -0.7]], array![[0.2, -0.4], [0.9, 0.1], [-0.3, 0.8]]);
    let inputs = vec![x.into_dyn(), w.into_dyn(), array![1.5, -2.0].into_dyn()];
    let program = [("MatMul", &[0, 1][..]), ("Add", &[3, 2]), ("Sin", &[4]), ("Div", &[5, 2]), ("ReduceSum", &[6])];
    let found = gradients(inputs.clone(), &program)?;

    let loss = |p: &Vec<Tensor>| ((p[0].matmul(&p[1]) + &p[2]).sin() / &p[2]).sum();
    let expected = grad(loss)(&inputs.into_iter().map(Tensor::from).collect())?;
    for ((name, found), expected) in ["x", "w", "b"].iter().zip(found).zip(expected) {
        println!("the gradient of {name}:\n{found:.6}");
        ensure!(
            (found - expected.as_ndarray::<f64, IxDyn>()?).abs().sum() < 1e-12,
            Value,
            "the gradient of {name} is not that of bprop"
        );
    }
    Ok(())
}
