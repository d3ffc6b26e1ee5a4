//! Python bprops in a Rust program and in the command. `./test` runs this with the `python` feature and without.

#![cfg(feature = "cli")]

use std::process::{Command, Output};

/// `bprop grad` on the sum of `w * sin(x)`, at w = 3 and x = [0, 1, 2].
fn grad_command(python_file: impl AsRef<std::ffi::OsStr>, opted_out: &str, mode: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bprop"));
    command.args(["grad", "bprop-cli/example.json", "--mode", mode, "--python"]).arg(python_file);
    command.env("BPROP_USE_PY_BPROP", opted_out).env_remove("MS_DEV_USE_PY_BPROP").output().unwrap()
}

#[cfg(not(feature = "python"))]
#[test]
fn the_flag_says_how_to_get_python() {
    let output = grad_command("examples/doubled_mul.py", "", "eager");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--features python"));
}

#[cfg(feature = "python")]
mod embedded {
    use std::error::Error as _;
    use std::io::Write;

    use bprop::prelude::*;
    use bprop::{ErrorKind, Source};
    use tempfile::NamedTempFile;

    use super::grad_command;

    /// `x³`, with no rule in Rust.
    #[primitive(inputs(x))]
    struct Cube;

    #[forward]
    impl Cube {
        fn element<T: Real>(x: T) -> T {
            x * x * x
        }
    }

    fn file_of(source: &str) -> NamedTempFile {
        let mut file = NamedTempFile::with_suffix(".py").unwrap();
        write!(file, "import bprop\n{source}").unwrap();
        file
    }

    #[test]
    fn the_command_uses_a_python_bprop_only_when_opted_out() {
        for (mode, (opted_out, factor)) in
            ["eager", "graph"].into_iter().flat_map(|m| [(m, ("Mul", 2.0)), (m, ("", 1.0))])
        {
            let output = grad_command("examples/doubled_mul.py", opted_out, mode);
            assert!(output.status.success(), "{output:?}");
            let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            let at_zero = report["grads"][0]["data"][0].as_f64();
            assert_eq!(at_zero, Some(3.0 * factor), "{mode}, {opted_out:?}: {report}");
        }
    }

    #[test]
    fn the_command_reports_a_file_that_fails() {
        let failing = file_of("1 / 0");
        for (file, phrase) in [(failing.path(), "ZeroDivisionError"), ("absent.py".as_ref(), "absent.py")] {
            let output = grad_command(file, "", "eager");
            assert_eq!(output.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&output.stderr).contains(phrase), "{output:?}");
        }
    }

    #[test]
    fn python_gives_a_rule_to_a_primitive_of_the_host() -> Result<()> {
        assert_eq!(bprop::resolve("Cube")?.source(), Source::Missing);
        let file = file_of("bprop.register(bprop.ops.Cube)(lambda x, out, dout: (3 * x * x * dout,))");
        bprop::python::load(&file)?;
        let found = bprop::resolve("Cube")?;
        assert_eq!((found.source(), found.handle().unwrap().location().line()), (Source::Python, 2));

        let (cube, x) = (|x: &Tensor| x.cube(), Tensor::scalar(2.0));
        assert_eq!(grad(cube)(&x)?.item::<f64>()?, 12.0);
        let on_another_thread = std::thread::spawn(move || jit(grad(grad(cube)))(&x)?.item::<f64>());
        assert_eq!(on_another_thread.join().unwrap()?, 12.0);
        bprop::check(Cube)
    }

    #[test]
    fn an_exception_in_a_bprop_is_an_error_of_its_kind() -> Result<()> {
        bprop::python::load(file_of("@bprop.register('Tan')\ndef tan(x, out, dout): raise ValueError('bad angle')"))?;
        bprop::deny("Tan")?;
        let error = grad(|x: &Tensor| x.tan())(&Tensor::scalar(1.0)).unwrap_err();
        assert_eq!((error.kind(), error.primitive()), (ErrorKind::Value, Some("Tan")));
        assert_eq!(error.source().unwrap().to_string(), "ValueError: bad angle");
        Ok(())
    }

    #[test]
    fn a_file_that_fails_gives_its_traceback_and_never_ends_the_process() {
        for (source, phrase) in
            [("def broken(:", "SyntaxError"), ("raise SystemExit(3)", "SystemExit"), ("{}[0]", "line 2")]
        {
            let message = bprop::python::load(file_of(source)).unwrap_err().to_string();
            assert!(message.contains(phrase), "{message}");
        }
    }

    #[test]
    fn the_primitive_behind_custom_gradient_has_a_true_rule() -> Result<()> {
        bprop::declaration("CustomGradient")?.check(2)
    }
}
