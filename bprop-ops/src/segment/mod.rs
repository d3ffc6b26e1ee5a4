//! Segment reductions and sparse tensors in coordinate form.
