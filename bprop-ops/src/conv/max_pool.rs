//! The maximum of each window.

use super::maxima::Windows;
use super::pooling::{Pooling, SAMPLE_2D, SAMPLE_3D, pooling_2d, pooling_3d};
use crate::prelude::*;

impl Pooling<'_> {
    /// Runs `body` on the windows of `x`, unless there are none.
    fn with_windows<T: Real>(self, x: &In<T>, body: impl FnOnce(Windows)) -> Result<()> {
        if !x.is_empty() {
            body(Windows::new(self.axes(x.shape())?.map(|axis| axis.spans())));
        }
        Ok(())
    }

    fn infer_gathered(self, x: &Abstract, values: &Abstract) -> Result<Abstract> {
        ensure!(x.shape() == values.shape(), Value, "`values` must have the shape of {x}, not be {values}");
        self.infer(x)
    }
}

pooling_2d! {
    /// The maximum of each window of `x [N, C, H, W]`, or NaN if it holds one. Padding never wins.
    ///
    /// The whole gradient of a window goes to its first maximum in row-major order.
    #[primitive(inputs(x), batch(fold(x)), methods(max_pool(kernel_size, strides)))]
    pub struct MaxPool {}
}

#[forward]
impl MaxPool {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        self.pooling().infer(x)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        self.pooling().with_windows(&x, |windows| windows.maxima(&mut y, &x))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_2D.0), Sample::floats(SAMPLE_2D.1))]
    }
}

#[bprop("MaxPool")]
fn max_pool(primitive: MaxPool, x: Node, dout: Node) -> Grads {
    Grads { x: MaxPoolGrad::like(primitive.pooling()).call((x, dout)) }
}

pooling_2d! {
    /// The gradient of [`MaxPool`]: adds each entry of `dy` to the cell of `x` that wins its window.
    #[primitive(inputs(x, dy), outputs(dx), no_grad(x), linear(dy), batch(fold(x, dy)), methods())]
    pub struct MaxPoolGrad {}
}

#[forward]
impl MaxPoolGrad {
    fn infer(&self, x: &Abstract, dy: &Abstract) -> Result<Abstract> {
        self.pooling().infer_input(dy, x.shape())
    }

    fn kernel<T: Real>(&self, x: In<T>, dy: In<T>, mut dx: Unfilled<T>) -> Result<()> {
        self.pooling().with_windows(&x, |windows| windows.scatter(&mut dx, &x, &dy))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_2D.0), (Sample::floats(SAMPLE_2D.1), Sample::floats(SAMPLE_2D.2)))]
    }
}

#[bprop("MaxPoolGrad")]
fn max_pool_grad(primitive: MaxPoolGrad, x: Node, dout: Node) -> Grads {
    Grads { dy: MaxPoolGradGrad::like(primitive.pooling()).call((x, dout)) }
}

pooling_2d! {
    /// The adjoint of [`MaxPoolGrad`]: reads `values`, which is shaped like `x`, at the cell that wins each window.
    #[primitive(inputs(x, values), no_grad(x), linear(values), batch(fold(x, values)), methods())]
    pub struct MaxPoolGradGrad {}
}

#[forward]
impl MaxPoolGradGrad {
    fn infer(&self, x: &Abstract, values: &Abstract) -> Result<Abstract> {
        self.pooling().infer_gathered(x, values)
    }

    fn kernel<T: Real>(&self, x: In<T>, values: In<T>, mut y: Unfilled<T>) -> Result<()> {
        self.pooling().with_windows(&x, |windows| windows.gather(&mut y, &x, &values))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_2D.0), (Sample::floats(SAMPLE_2D.1), Sample::floats(SAMPLE_2D.1)))]
    }
}

#[bprop("MaxPoolGradGrad")]
fn max_pool_grad_grad(primitive: MaxPoolGradGrad, x: Node, dout: Node) -> Grads {
    Grads { values: MaxPoolGrad::like(primitive.pooling()).call((x, dout)) }
}

pooling_3d! {
    pad_list,
    /// [`MaxPool`] for volumes `x [N, C, D, H, W]`, with the same choice at ties. `ceil_mode` needs the mode `Pad`.
    #[primitive(inputs(x), batch(fold(x)), methods(max_pool3d(kernel_size, strides)))]
    pub struct MaxPool3D {}
}

#[forward]
impl MaxPool3D {
    fn infer(&self, x: &Abstract) -> Result<Abstract> {
        let is_allowed = !self.ceil_mode || self.pad_mode == WindowPadding::Pad;
        ensure!(is_allowed, Value, "ceil_mode needs pad_mode \"pad\"");
        self.pooling().infer(x)
    }

    fn kernel<T: Real>(&self, x: In<T>, mut y: Unfilled<T>) -> Result<()> {
        self.pooling().with_windows(&x, |windows| windows.maxima(&mut y, &x))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_3D.0), Sample::floats(SAMPLE_3D.1))]
    }
}

#[bprop("MaxPool3D")]
fn max_pool3d(primitive: MaxPool3D, x: Node, dout: Node) -> Grads {
    Grads { x: MaxPool3DGrad::like(primitive.pooling()).call((x, dout)) }
}

pooling_3d! {
    pad_list,
    /// The gradient of [`MaxPool3D`]: adds each entry of `dy` to the cell of `x` that wins its window.
    #[primitive(inputs(x, dy), outputs(dx), no_grad(x), linear(dy), batch(fold(x, dy)), methods())]
    pub struct MaxPool3DGrad {}
}

#[forward]
impl MaxPool3DGrad {
    fn infer(&self, x: &Abstract, dy: &Abstract) -> Result<Abstract> {
        self.pooling().infer_input(dy, x.shape())
    }

    fn kernel<T: Real>(&self, x: In<T>, dy: In<T>, mut dx: Unfilled<T>) -> Result<()> {
        self.pooling().with_windows(&x, |windows| windows.scatter(&mut dx, &x, &dy))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_3D.0), (Sample::floats(SAMPLE_3D.1), Sample::floats(SAMPLE_3D.2)))]
    }
}

#[bprop("MaxPool3DGrad")]
fn max_pool3d_grad(primitive: MaxPool3DGrad, x: Node, dout: Node) -> Grads {
    Grads { dy: MaxPool3DGradGrad::like(primitive.pooling()).call((x, dout)) }
}

pooling_3d! {
    pad_list,
    /// The adjoint of [`MaxPool3DGrad`]: reads `values`, which is shaped like `x`, at the cell that wins each window.
    #[primitive(inputs(x, values), no_grad(x), linear(values), batch(fold(x, values)), methods())]
    pub struct MaxPool3DGradGrad {}
}

#[forward]
impl MaxPool3DGradGrad {
    fn infer(&self, x: &Abstract, values: &Abstract) -> Result<Abstract> {
        self.pooling().infer_gathered(x, values)
    }

    fn kernel<T: Real>(&self, x: In<T>, values: In<T>, mut y: Unfilled<T>) -> Result<()> {
        self.pooling().with_windows(&x, |windows| windows.gather(&mut y, &x, &values))
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self::like(SAMPLE_3D.0), (Sample::floats(SAMPLE_3D.1), Sample::floats(SAMPLE_3D.1)))]
    }
}

#[bprop("MaxPool3DGradGrad")]
fn max_pool3d_grad_grad(primitive: MaxPool3DGradGrad, x: Node, dout: Node) -> Grads {
    Grads { values: MaxPool3DGrad::like(primitive.pooling()).call((x, dout)) }
}
