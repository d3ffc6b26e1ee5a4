//! Random numbers from keys.
