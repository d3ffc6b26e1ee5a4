//! `bprop check`

use bprop::Checker;
use bprop::{Declaration, Result, Source, declaration, declarations};
use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::output::{Status, print, status};
use super::settings::primitive_name;

#[derive(Args)]
pub struct Check {
    /// The primitives to check [default: all]
    #[arg(value_name = "NAME", value_delimiter = ',', value_parser = primitive_name)]
    names: Vec<&'static str>,
    /// The highest order of derivative; the time grows steeply with it
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = RangedU64ValueParser::<usize>::new().range(1..=10))]
    order: usize,
    /// Draws other samples, douts and directions
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also print what could not be judged, such as an error on an invented shape
    #[arg(long)]
    notes: bool,
}

impl Check {
    pub fn run(self) -> Status {
        let named = self.names.into_iter().map(declaration).collect::<Result<Vec<_>>>()?;
        let (mut passed, mut failed, mut without_gradient) = (0, 0, 0);
        let checker = self.seed.into_iter().fold(Checker::new().order(self.order), Checker::seed);
        let has = |declaration: &Declaration, source| declaration.resolve().is_ok_and(|found| found.source() == source);
        let (mut all, mut kernels) = (named, Vec::<&Declaration>::new());
        if all.is_empty() {
            // A primitive without a rule comes last, since it may turn out to be the backward kernel of another.
            all = declarations().to_vec();
            all.sort_by_cached_key(|declaration| has(declaration, Source::Missing));
        }
        for declaration in all {
            let is_kernel = kernels.iter().any(|&kernel| std::ptr::eq(kernel, declaration));
            if has(declaration, Source::None) || is_kernel && has(declaration, Source::Missing) {
                without_gradient += 1;
                continue;
            }
            match checker.declared(declaration) {
                Ok(report) => {
                    passed += 1;
                    kernels.extend_from_slice(report.called());
                    print(format_args!("ok      {}", declaration.name()))?;
                    report
                        .notes()
                        .iter()
                        .filter(|_| self.notes)
                        .try_for_each(|note| print(format_args!("        {note}")))?;
                }
                Err(error) => {
                    failed += 1;
                    print(format_args!("FAILED  {error}"))?;
                }
            }
        }
        print(format_args!(
            "{passed} passed to order {}, {failed} failed, {without_gradient} need no rule",
            self.order
        ))?;
        status(failed)
    }
}
