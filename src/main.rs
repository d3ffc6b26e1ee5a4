//! The `bprop` command.

fn main() -> std::process::ExitCode {
    bprop::cli::main()
}
