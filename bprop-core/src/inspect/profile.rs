//! Where the time of a step goes, by primitive and by fused group.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use super::bytes_text;
use crate::observer::{Tally, tallied};
use crate::util::{CollectCold, sort_by_key};

/// The distinct primitives that the name of a fused group lists.
const MOST_NAMED: usize = 8;

/// The time, calls and bytes of each primitive and fused group that ran in [`profile`]. It displays as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    entries: Vec<ProfileEntry>,
    elapsed: Duration,
}

/// One primitive, or all the fused groups that have the same members.
#[derive(Clone, Debug, Default)]
pub struct ProfileEntry {
    primitives: Vec<&'static str>,
    time: Duration,
    calls: u64,
    bytes: u64,
}

/// Runs `step`, and measures every kernel that it runs on this thread, in either engine.
///
/// ```
/// # use bprop::{Tensor, grad, inspect::profile, jit};
/// let (step, x) = (jit(grad(|x: &Tensor| x * x * x)), Tensor::scalar(2.0));
/// step(&x)?; // The first call compiles.
/// let (slope, profile) = profile(|| step(&x));
/// assert_eq!(slope?.item::<f64>()?, 12.0);
/// assert!(profile.entries()[0].primitives().contains(&"Mul"));
/// println!("{profile}");
/// # Ok::<(), bprop::Error>(())
/// ```
pub fn profile<R>(step: impl FnOnce() -> R) -> (R, Profile) {
    let start = Instant::now();
    let (result, tallies) = tallied(step);
    let elapsed = start.elapsed();
    let entry = |(primitives, Tally { time, calls, bytes })| ProfileEntry { primitives, time, calls, bytes };
    let mut entries: Vec<_> = tallies.into_iter().map(entry).collect_cold();
    sort_by_key(&mut entries, |entry| Reverse(entry.time));
    (result, Profile { entries, elapsed })
}

impl Profile {
    /// What ran, the slowest first.
    pub fn entries(&self) -> &[ProfileEntry] {
        &self.entries
    }

    /// The time of the whole step. What no entry has went to tracing, the tape, and the step's own code.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl ProfileEntry {
    /// The one primitive, or the members of the fused group in their order.
    pub fn primitives(&self) -> &[&'static str] {
        &self.primitives
    }

    /// The time of all its calls. That of a composition goes to the primitives in it.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// How often it ran.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The bytes of the inputs and results of all its calls. A view has none, nor has what stays inside a group.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

/// A primitive's name, or `fused: Mul*2 Add`.
pub(super) fn group_name(primitives: &[&str]) -> String {
    if let [only] = primitives {
        return (*only).into();
    }
    let mut counts = Vec::<(&str, usize)>::new();
    for &name in primitives {
        match counts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count += 1,
            None => counts.push((name, 1)),
        }
    }
    let text =
        |&(name, count): &(&str, usize)| if count == 1 { format!(" {name}") } else { format!(" {name}*{count}") };
    let others: usize = counts.iter().skip(MOST_NAMED).map(|(_, count)| count).sum();
    let rest = if others == 0 { String::new() } else { format!(" and {others} more") };
    format!("fused:{}{rest}", counts.iter().take(MOST_NAMED).map(text).collect_cold::<String>())
}

impl Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |time: Duration, calls: &dyn Display, bytes: &str, name: &str| {
            let share = 100.0 * time.div_duration_f64(self.elapsed.max(Duration::from_nanos(1)));
            format!("{:>10.3} {share:>5.1}% {calls:>8} {bytes:>10}  {name}", time.as_secs_f64() * 1e3)
        };
        writeln!(f, "{:>10} {:>6} {:>8} {:>10}  what", "ms", "share", "calls", "bytes")?;
        for ProfileEntry { primitives, time, calls, bytes } in &self.entries {
            writeln!(f, "{}", row(*time, calls, &bytes_text(*bytes), &group_name(primitives)))?;
        }
        let outside = self.elapsed.saturating_sub(self.entries.iter().map(ProfileEntry::time).sum());
        writeln!(f, "{}", row(outside, &"", "", "(outside kernels)"))?;
        write!(f, "{}", row(self.elapsed, &"", "", "(total)"))
    }
}
