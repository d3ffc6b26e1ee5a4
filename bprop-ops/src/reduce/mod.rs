//! Reductions, scans and sorting.
