//! A process of its own, since candle has higher orders only with an environment variable.

use candle_core::{Device::Cpu, Result, Var};

#[test]
fn a_gradient_has_a_gradient() -> Result<()> {
    // SAFETY: this is the only test here, so no other thread reads the environment.
    unsafe { std::env::set_var("CANDLE_GRAD_DO_NOT_DETACH", "1") };
    let (x, y) = (Var::new(2.0, &Cpu)?, Var::new(3.0, &Cpu)?);
    let first = bprop_candle::wrap(|[x, y]| x * y)([&x, &y])?.sqr()?.backward()?;
    let second = first.get(&x).unwrap().backward()?;
    assert_eq!([second.get(&x).unwrap().to_scalar::<f64>()?, second.get(&y).unwrap().to_scalar()?], [18.0, 24.0]);
    Ok(())
}
