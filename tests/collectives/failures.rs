//! A job in which one rank goes wrong ends, with a message. Each test starts itself on two ranks.

use bprop::prelude::*;

use crate::launch::*;

/// Runs `program` on every rank, and checks what the job says as it fails.
fn assert_ends(test: &str, words: &[&str], program: impl FnOnce(usize) -> Result<()>) {
    if let Ok(rank) = std::env::var("OMPI_COMM_WORLD_RANK") {
        if let Err(error) = program(rank.parse().unwrap()) {
            // In one piece, so that no other rank's output lands inside it.
            let line = format!("{error}\n");
            eprint!("{line}");
            std::process::exit(1);
        }
        return;
    }
    let Ended { succeeded, text } = watch(&mut on_ranks(2, &format!("failures::{test}")));
    assert!(!succeeded && words.iter().all(|word| text.contains(word)), "{words:?} are not all in:\n{text}");
}

fn total() -> Result<()> {
    Tensor::scalar(1.0).all_reduce(ReduceOp::Sum).item::<f64>().map(drop)
}

/// Rank 1 does `fault` between two collectives.
fn midway(fault: impl FnOnce() -> Result<()>) -> impl FnOnce(usize) -> Result<()> {
    |rank| total().and_then(|()| if rank == 1 { fault() } else { Ok(()) }).and_then(|()| total())
}

#[test]
fn by_an_error() {
    let fault = || Tensor::from([1.0]).reshape([7]).to_vec::<f64>().map(drop);
    assert_ends("by_an_error", &["Reshape", "a rank failed with exit status 1"], midway(fault));
}

#[test]
fn by_a_panic() {
    assert_ends("by_a_panic", &["out of luck", "exit status 101"], midway(|| panic!("out of luck")));
}

#[test]
fn by_a_signal() {
    let kill = || std::process::Command::new("sh").args(["-c", &format!("kill -9 {}", std::process::id())]).status();
    assert_ends("by_a_signal", &["rank 1", "signal 9"], midway(|| kill().map(drop).map_err(bprop::Error::caused_by)));
}

#[test]
fn by_an_early_exit() {
    assert_ends("by_an_early_exit", &["rank 1 is at the end of the program"], midway(|| std::process::exit(0)));
}

#[test]
fn before_any_collective() {
    let program = |rank| if rank == 1 { std::process::exit(0) } else { (sleep(1), total()).1 };
    assert_ends("before_any_collective", &["rank 1 is at the end of the program"], program);
}

#[test]
fn while_the_others_are_busy() {
    let program = |rank| {
        total()?;
        ensure!(rank == 0, Value, "bad batch");
        sleep(3600);
        Ok(())
    };
    assert_ends("while_the_others_are_busy", &["bad batch", "a rank failed"], program);
}

#[test]
fn by_another_shape() {
    let program = |rank| Tensor::ones(DType::F32, [2 + rank]).all_gather().to_vec::<f32>().map(drop);
    assert_ends("by_another_shape", &["the ranks disagree", "f32[2]", "f32[3]"], program);
}

fn sleep(seconds: u64) {
    std::thread::sleep(std::time::Duration::from_secs(seconds));
}
