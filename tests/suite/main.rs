//! The tests that share one process. Those that change its policy have programs of their own.

mod anomalies;
mod backward_effects;
mod checker;
mod checkpoints;
mod combinations;
mod control_flow;
mod edges;
mod effects;
mod expansion;
mod explaining;
mod failed_shapes;
mod functions;
mod fusion;
mod jacobians;
mod layers;
mod named_calls;
mod nestings;
mod passes;
mod profile;
mod random_programs;
mod reference;
mod resuming;
mod rules;
#[path = "../snapshots/mod.rs"]
mod snapshots;
mod sparse;
mod support;
mod tape;
mod training;
mod transforms;
