//! Primitives that Python cannot declare: pairs of kernels with a residual between them.
#![cfg(feature = "extension")]

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bprop::v2::prelude::*;

bprop::v2::python_package!();

static LIVING_ORDERS: AtomicI64 = AtomicI64::new(0);

/// The positions of the elements in ascending order, and the very input.
struct Order(Vec<usize>, Tensor);

impl Drop for Order {
    fn drop(&mut self) {
        LIVING_ORDERS.fetch_sub(1, Relaxed);
    }
}

/// The cubes of a vector's elements, in ascending order.
#[primitive(inputs(x), outputs(y, order))]
struct CubesWithOrder;

#[forward]
impl CubesWithOrder {
    fn infer(x: &Abstract) -> Result<(Abstract, Abstract)> {
        ensure!(x.rank() == 1 && x.dtype() == DType::F64, Value, "takes a vector of f64, not {x}");
        Ok((x.clone(), Abstract::residual()))
    }

    fn kernel(x: Tensor, mut y: Out<f64>, order: ResidualSlot) -> Result<()> {
        let elements = x.to_vec::<f64>()?;
        let mut positions: Vec<usize> = (0..elements.len()).collect();
        positions.sort_by(|&i, &j| elements[i].total_cmp(&elements[j]));
        y.iter_mut().zip(&positions).for_each(|(y, &i)| *y = elements[i].powi(3));
        LIVING_ORDERS.fetch_add(1, Relaxed);
        order.set(Order(positions, x));
        Ok(())
    }

    fn compose(x: Node) -> Node {
        (x * x * x).sort(0).0
    }
}

#[bprop("CubesWithOrder")]
fn cubes_with_order(out: (Node, Node), dout: (Node, Node)) -> Grads {
    Grads { x: dout.0.unsorted_slopes(out.1) }
}

#[primitive(inputs(dy, order))]
struct UnsortedSlopes;

#[forward]
impl UnsortedSlopes {
    fn infer(dy: &Abstract, _order: &Abstract) -> Abstract {
        dy.clone()
    }

    fn kernel(dy: In<f64>, order: Residual<Order>, mut dx: Out<f64>) -> Result<()> {
        let x = order.1.to_vec::<f64>()?;
        dy.iter().zip(&order.0).for_each(|(&dy, &i)| dx[i] = 3.0 * x[i] * x[i] * dy);
        Ok(())
    }
}

/// How many residuals of `CubesWithOrder` exist.
#[primitive(inputs(x), no_grad(x), effects)]
struct LivingOrders;

#[forward]
impl LivingOrders {
    fn infer(_x: &Abstract) -> Abstract {
        Abstract::new(DType::I64, [])
    }

    fn kernel(_x: Tensor, mut count: Out<i64>) {
        count[0] = LIVING_ORDERS.load(Relaxed);
    }
}
