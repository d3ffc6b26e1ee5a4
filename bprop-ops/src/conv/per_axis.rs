//! An attribute for any number of spatial axes.

use std::hash::{Hash, Hasher};

use bprop::{Attribute, AttributeValue, IntoAttribute, Result, ensure};

/// One number for all the spatial axes, or a list with one for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PerAxis {
    /// The same for each axis.
    All(usize),
    /// In the order of the axes.
    Each(Vec<usize>),
}

impl PerAxis {
    /// The values for depth, height and width, of which the last `rank` are real axes and the others get `flat`.
    pub(super) fn of_three(&self, name: &str, rank: usize, flat: usize) -> Result<[usize; 3]> {
        match self {
            Self::All(value) => Ok(last_of_three(&[*value; 3][..rank], flat)),
            Self::Each(values) => {
                ensure!(values.len() == rank, Value, "`{name}` needs a value for each of {rank} axes, not {values:?}");
                Ok(last_of_three(values, flat))
            }
        }
    }
}

/// Up to three values, with `flat` before them.
pub(super) fn last_of_three(values: &[usize], flat: usize) -> [usize; 3] {
    let mut all = [flat; 3];
    all[3 - values.len()..].copy_from_slice(values);
    all
}

impl Attribute for PerAxis {
    fn to_value(&self) -> AttributeValue {
        match self {
            Self::All(value) => value.to_value(),
            Self::Each(values) => values.to_value(),
        }
    }

    fn from_value(value: &AttributeValue) -> Result<Self> {
        match value {
            AttributeValue::List(_) => Vec::from_value(value).map(Self::Each),
            _ => usize::from_value(value).map(Self::All),
        }
    }

    fn hash_bits(&self, state: &mut impl Hasher) {
        self.hash(state);
    }

    fn same_bits(&self, other: &Self) -> bool {
        self == other
    }
}

impl IntoAttribute<PerAxis> for usize {
    fn into_attribute(self) -> PerAxis {
        PerAxis::All(self)
    }
}

impl<const N: usize> IntoAttribute<PerAxis> for [usize; N] {
    fn into_attribute(self) -> PerAxis {
        PerAxis::Each(self.into())
    }
}
