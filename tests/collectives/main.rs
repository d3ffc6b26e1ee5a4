//! Collectives. The tests in `ranks` hold for any number of ranks: they run here on one, and `jobs` runs them on several.

mod jobs;
mod launch;
mod launchers;
mod ranks;
#[allow(dead_code, reason = "another program uses the rest")]
#[path = "../suite/support.rs"]
mod support;

#[cfg(feature = "mpi")]
mod failures;
