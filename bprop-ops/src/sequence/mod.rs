//! Layers over sequences: attention, recurrences and the losses of alignments.

mod alignment;
mod attention;
mod paths;
mod recurrence;
mod recurrent;
mod rotary;
mod scan;

pub use alignment::*;
pub use attention::*;
pub use recurrent::*;
pub use rotary::*;
pub use scan::*;
