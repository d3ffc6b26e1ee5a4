//! Which rule a call has, and the graph that the rule becomes.

pub(crate) mod anomaly;
pub(crate) mod expander;
pub(crate) mod marks;
pub(crate) mod registry;
pub(crate) mod storage;
pub(crate) mod strong_zeros;
