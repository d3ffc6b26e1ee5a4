//! `bprop check`

use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::output::{Status, print, status};
use super::settings::primitive_name;
use crate::{Result, Source, declaration, declarations};

#[derive(Args)]
pub struct Check {
    /// The primitives to check [default: all]
    #[arg(value_name = "NAME", value_delimiter = ',', value_parser = primitive_name)]
    names: Vec<&'static str>,
    /// The highest order of derivative; the time grows steeply with it
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = RangedU64ValueParser::<usize>::new().range(1..=10))]
    order: usize,
}

impl Check {
    pub fn run(self) -> Status {
        let named = self.names.into_iter().map(declaration).collect::<Result<Vec<_>>>()?;
        let (mut passed, mut failed, mut without_gradient) = (0, 0, 0);
        for declaration in if named.is_empty() { declarations() } else { &named } {
            if declaration.resolve().is_ok_and(|found| found.source() == Source::None) {
                without_gradient += 1;
            } else if let Err(error) = declaration.check(self.order) {
                failed += 1;
                print(format_args!("FAILED  {error}"))?;
            } else {
                passed += 1;
                print(format_args!("ok      {}", declaration.name()))?;
            }
        }
        print(format_args!(
            "{passed} passed to order {}, {failed} failed, {without_gradient} need no rule",
            self.order
        ))?;
        status(failed)
    }
}
