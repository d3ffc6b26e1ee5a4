//! Convolution, pooling and resampling of images and volumes, whose channels are on axis 1.

mod adaptive;
mod affine_grid;
mod avg_pool;
mod bias;
mod conv2d;
mod conv3d;
mod convolution;
mod convolution_gradients;
mod grid_sampler;
mod max_pool;
mod maxima;
mod parallel_resize;
mod patches;
mod pooling;
mod quads;
mod resize;
mod sampling;
mod spans;
mod stencil;
mod window;

pub use adaptive::*;
pub use affine_grid::*;
pub use avg_pool::*;
pub use bias::*;
pub use conv2d::*;
pub use conv3d::*;
pub use grid_sampler::*;
pub use max_pool::*;
pub use parallel_resize::*;
pub use patches::*;
pub use resize::*;
pub use sampling::{GridInterpolation, GridPadding};
pub use window::WindowPadding;
