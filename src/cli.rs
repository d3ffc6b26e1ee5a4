//! The `bprop` command, as a function.

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs the command line of this process as the `bprop` command does.
///
/// It sees every primitive and rule that is linked into the calling binary, so this program lists, checks and runs
/// those of your own crate too:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     bprop::cli::main()
/// }
/// ```
///
/// The status is 0 on success, 1 if a case or a check failed or a file could not be used, and 2 for a wrong flag.
pub fn main() -> ExitCode {
    main_with(std::env::args_os())
}

/// [`main`] with these arguments, of which the first is the program's name.
pub fn main_with(arguments: impl IntoIterator<Item: Into<OsString>>) -> ExitCode {
    bprop_cli::run(arguments.into_iter().map(Into::into).collect())
}
