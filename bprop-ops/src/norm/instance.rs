//! Instance normalisation.

use crate::checks::{require_same_floats, require_shaped};
use crate::prelude::*;

/// Standardises each channel of each sample of `x [N, C, ...]` over its two or more cells, then multiplies by `gamma`
/// and adds `beta`.
///
/// `mean` and `variance` are moving statistics, which `y` does not depend on. They are returned, moved toward the
/// batch's averages of the means and the unbiased variances. All four are `[C]`, and ones or zeros where they are left
/// out.
#[primitive(inputs(x, gamma?, beta?, mean?, variance?), outputs(y, updated_mean, updated_variance))]
pub struct InstanceNorm {
    /// What is added to the variance under the square root.
    #[default(1e-5)]
    pub epsilon: f64,
    /// The weight of this batch in the moving statistics.
    #[default(0.1)]
    pub momentum: f64,
}

#[forward]
impl InstanceNorm {
    fn compose(
        &self,
        x: Node,
        gamma: Option<Node>,
        beta: Option<Node>,
        mean: Option<Node>,
        variance: Option<Node>,
    ) -> Result<(Node, Node, Node)> {
        let (batch, channels, cells) = x.shape().around(x.shape().axis(1)?);
        ensure!(cells >= 2, Value, "a channel needs two cells or more, but `x` has shape {:?}", x.shape());
        let given = |name: &str, input: Option<Node>, value: f64| {
            let input = input.unwrap_or_else(|| x.scalar_like(value).broadcast_to([channels]));
            require_same_floats(&[x, input]).and(require_shaped(name, input, &[channels])).map(|()| input)
        };
        let (gamma, beta) = (given("gamma", gamma, 1.0)?, given("beta", beta, 0.0)?);
        let (mean, variance) = (given("mean", mean, 0.0)?, given("variance", variance, 1.0)?);
        if x.size() == 0 {
            return Ok((x, mean, variance));
        }
        let [gamma, beta] = [gamma, beta].map(|input| input.broadcast_to([batch, channels]).flatten_all());
        let (y, means, variances) = BatchNorm { is_training: true, epsilon: self.epsilon }.call::<Node>((
            x.reshape([1, batch * channels, 1, cells]),
            gamma,
            beta,
            beta,
            gamma,
        ));
        let moved = |old: Node, new: Node| {
            (1.0 - self.momentum) * old + self.momentum * new.reshape([batch, channels]).mean_over(0)
        };
        Ok((y.reshape(x.shape()), moved(mean, means), moved(variance, variances * (cells as f64 / (cells - 1) as f64))))
    }

    fn samples() -> Vec<Sample> {
        let [gamma, beta, mean, variance] = [(); 4].map(|()| Sample::floats([2]));
        vec![Sample::new(Self::default(), (Sample::floats([2, 2, 3]), gamma, beta, mean, variance))]
    }
}

#[bprop("InstanceNorm")]
fn instance_norm(ib: &Builder) -> Result<Grads> {
    ib.through_composition()
}
