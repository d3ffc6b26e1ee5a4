//! The tests that share one process. Those that change its policy have programs of their own.

mod rules;
