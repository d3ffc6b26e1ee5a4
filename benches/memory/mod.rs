//! Peak memory, as Linux reports it.

use bprop::{Error, Result, error};

/// The process's peak resident MiB during one step.
pub fn peak_mebibytes(step: impl FnOnce() -> Result<()>) -> Result<f64> {
    bprop::release_memory();
    std::fs::write("/proc/self/clear_refs", "5").map_err(Error::caused_by)?;
    step()?;
    let status = std::fs::read_to_string("/proc/self/status").map_err(Error::caused_by)?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    line.map(|kibibytes: f64| kibibytes / 1024.0).ok_or_else(|| error!(General, "the kernel reports no peak memory"))
}
