//! Wrapped functions beside the same formulas in candle.

use bprop::ErrorKind;
use bprop::prelude::*;
use bprop_candle::{wrap, wrap_many};
use candle_core::{self as candle, Device::Cpu, Var};

type Outcome<T = ()> = candle::Result<T>;

#[primitive(inputs(x, alpha))]
struct Snake;

#[forward]
impl Snake {
    fn element<T: Real>(x: T, alpha: T) -> T {
        x + (alpha * x).sin().square() / alpha
    }
}

#[bprop("Snake")]
fn snake(x: Node, alpha: Node, dout: Node) -> Grads {
    let ripple = (2.0 * alpha * x).sin();
    Grads { x: dout * (1.0 + ripple), alpha: dout * (x * ripple - (alpha * x).sin().square() / alpha) / alpha }
}

fn formula([x, alpha]: [&candle::Tensor; 2]) -> Outcome<candle::Tensor> {
    x + x.broadcast_mul(alpha)?.sin()?.sqr()?.broadcast_div(alpha)?
}

fn variable(shape: &[usize], seed: f64) -> Outcome<Var> {
    let elements = (0..shape.iter().product()).map(|at: usize| 1.5 + (seed + 2.4 * at as f64).sin());
    Var::from_vec(elements.collect(), shape, &Cpu)
}

#[track_caller]
fn assert_close(found: Option<&candle::Tensor>, expected: Option<&candle::Tensor>) -> Outcome {
    let (found, expected) = (found.expect("a gradient"), expected.expect("a gradient"));
    let distance = (found - expected)?.to_dtype(candle::DType::F64)?.abs()?.sum_all()?.to_scalar::<f64>()?;
    assert!(distance < 1e-9, "{found} is not {expected}");
    Ok(())
}

#[test]
fn a_model_trains_with_the_gradients_of_the_formula() -> Outcome {
    let wrapped = wrap(|[x, alpha]| x.snake(alpha));
    let x = (candle::Tensor::arange(-16.0, 16.0, &Cpu)? / 16.0)?.reshape((32, 1))?;
    let target = (&x * 3.0)?.sin()?;
    let parameters @ [w, alpha, v] = &[variable(&[1, 8], 0.0)?, variable(&[8], 1.0)?, variable(&[8, 1], 2.0)?];
    let loss = |activation: &dyn Fn([&candle::Tensor; 2]) -> Outcome<candle::Tensor>| {
        (activation([&x.matmul(w)?, alpha])?.matmul(v)? - &target)?.sqr()?.mean_all()
    };
    let first = loss(&wrapped)?.to_scalar::<f64>()?;
    for _ in 0..200 {
        let (found, expected) = (loss(&wrapped)?.backward()?, loss(&formula)?.backward()?);
        for parameter in parameters {
            assert_close(found.get(parameter), expected.get(parameter))?;
            parameter.set(&(parameter.as_tensor() - (found.get(parameter).unwrap() * 0.01)?)?)?;
        }
    }
    let last = loss(&wrapped)?.to_scalar::<f64>()?;
    assert!(last < first / 100.0, "the loss went from {first} to {last}");
    Ok(())
}

#[test]
fn inputs_and_outputs_may_be_many_and_of_any_dtype_and_layout() -> Outcome {
    let wrapped = wrap_many(|[table, rows, scale, shift]| {
        vec![table.greater(1.5), table.gather(rows, 0) * scale.cast(DType::F64), shift * shift]
    });
    let (table, rows) = (variable(&[2, 3], 0.0)?, candle::Tensor::new(&[2u32, 0, 2], &Cpu)?);
    let (scale, shift) = (Var::new(3f32, &Cpu)?, Var::new(&[1f32, 2.0], &Cpu)?);
    let [mask, picked, square] = &wrapped([&table.t()?, &rows, &scale, &shift])?[..] else { panic!("three results") };
    assert_eq!(mask.to_vec2::<u8>()?, table.t()?.gt(1.5)?.to_vec2::<u8>()?);
    assert_eq!(square.backward()?.get(&shift).unwrap().to_vec1::<f32>()?, [2.0, 4.0]);
    let by_hand = (table.t()?.contiguous()?.index_select(&rows, 0)? * 3.0)?;
    assert_close(Some(picked), Some(&by_hand))?;
    assert_close(picked.sqr()?.backward()?.get(&table), by_hand.sqr()?.backward()?.get(&table))
}

#[test]
fn errors_keep_their_kind_and_name_the_primitive() -> Outcome {
    let wrapped = wrap(|[x, alpha]| x.snake(alpha));
    let (x, longer) = (variable(&[2], 0.0)?, variable(&[3], 0.0)?);
    let cases =
        [(longer.as_tensor(), ErrorKind::Value, "Snake"), (&x.to_dtype(candle::DType::F16)?, ErrorKind::Type, "f16")];
    for (alpha, kind, named) in cases {
        let Err(candle::Error::WrappedContext { wrapped, context }) = wrapped([&x, alpha]) else { panic!("no error") };
        assert_eq!(wrapped.downcast_ref::<bprop::Error>().map(bprop::Error::kind), Some(kind));
        assert!(context.contains(named), "{context}");
    }
    Ok(())
}
