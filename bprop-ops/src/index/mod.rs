//! Gathering and scattering.
