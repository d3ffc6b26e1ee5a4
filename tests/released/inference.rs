//! A caller may leave a type to be inferred from a released signature.

use bprop::ndarray::arr0;
use bprop::prelude::*;

#[test]
fn a_condition_is_inferred_to_be_a_tensor() -> Result<()> {
    let x = Tensor::scalar(3.0);
    assert_eq!(cond(&arr0(false).into(), || x.clone(), || -&x)?.item::<f64>()?, -3.0);
    let is_small = |x: &Tensor| x.item::<f64>().map(|x| arr0(x < 10.0).into());
    assert_eq!(while_loop(&x, is_small, |x| x * 2.0)?.item::<f64>()?, 12.0);
    Ok(())
}
