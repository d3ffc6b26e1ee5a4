//! A run that is interrupted loses nothing: not the optimiser's state, and not the file that it was saving.

use bprop::ErrorKind::Value;
use bprop::train::{Adam, Sgd};
use bprop::v2::prelude::*;

use crate::support::*;

type Step<O> = fn(&mut O, &mut Tensor, &Tensor) -> Result<()>;

fn restored<O: Tree>(into: O, saved: Vec<&Tensor>) -> O {
    let mut saved = saved.into_iter();
    into.map_tensors(|fresh| saved.next().unwrap_or(fresh).clone())
}

/// One step down the sum of cubes.
fn advance<O: Tree + Clone>(step: Step<O>) -> impl Fn(&(Tensor, O)) -> Result<(Tensor, O)> + Sync {
    move |state| {
        let (mut weight, mut optimizer) = state.clone();
        step(&mut optimizer, &mut weight, &(state.0.square() * 3.0)).map(|()| (weight, optimizer))
    }
}

fn assert_resumes<O: Tree + Clone>(fresh: O, with_room: fn(O, &Tensor) -> O, step: Step<O>) {
    let (eager, compiled) = (advance(step), jit(advance(step)));
    for advance in [&eager as &dyn Fn(&_) -> Result<(Tensor, O)>, &compiled] {
        let start = (Tensor::from([1.0, -2.0]), fresh.clone());
        let (weight, optimizer) = (0..3).fold(start, |state, _| advance(&state).unwrap());
        let resume = |into| advance(&(weight.clone(), restored(into, optimizer.tensors()))).map(|state| state.0);
        let uninterrupted = advance(&(weight.clone(), optimizer.clone())).unwrap().0;
        assert_eq!(values(&resume(with_room(fresh.clone(), &weight)).unwrap()), values(&uninterrupted));
        let message = resume(fresh.clone()).unwrap_err().to_string();
        assert!(message.contains("lost its state") && message.contains("with_state_for"), "{message}");
    }
}

#[test]
fn an_optimizer_resumes_exactly_or_says_why_not() {
    assert_resumes(Adam::new(0.1), |adam, weight| adam.with_state_for(weight), Adam::step);
    assert_resumes(Sgd::new(0.1).with_momentum(0.9), |sgd, weight| sgd.with_state_for(weight), Sgd::step);
}

#[test]
fn descent_without_momentum_needs_no_state() -> Result<()> {
    let (weight, sgd) = advance(Sgd::step)(&(scalar(1.0), Sgd::new(0.5)))?;
    let state = (weight, restored(Sgd::new(0.0), sgd.tensors()));
    assert_eq!(values(&advance(Sgd::step)(&state)?.0), [-0.875]);
    assert_eq!(values(&jit(advance(Sgd::step))(&state)?.0), [-0.875]);
    Ok(())
}

#[test]
fn a_saved_momentum_may_have_rank_zero() -> Result<()> {
    let (mut weight, saved) = (scalar(1.0), [0.5, 0.25, 8.0].map(scalar));
    restored(Sgd::new(0.0).with_state_for(&weight), saved.tensors()).step(&mut weight, &scalar(1.0))?;
    assert_eq!(values(&weight), [-0.5]);
    Ok(())
}

#[test]
fn a_second_moment_of_another_shape_is_refused() {
    let mut weight = Tensor::from([1.0, 2.0]);
    let (adam, gradient, wrong) = (Adam::new(0.1).with_state_for(&weight), weight.clone(), scalar(1.0));
    let mut saved = adam.tensors();
    *saved.last_mut().unwrap() = &wrong;
    assert_refused(restored(adam.clone(), saved).step(&mut weight, &gradient), Value, &["other parameters"]);
}

#[test]
fn a_first_step_can_be_differentiated() -> Result<()> {
    let moved = |gradient: &Tensor| {
        let mut weight = scalar(0.0);
        Adam::new(1.0).with_epsilon(1.0).step(&mut weight, gradient).map(|()| weight)
    };
    assert_close(&values(&jit(grad(moved))(&scalar(1.0))?), &[-0.25]);
    Ok(())
}

#[cfg(feature = "safetensors")]
mod files {
    use bprop::v2::train::{load, save, save_with_metadata};

    use super::*;

    #[test]
    fn the_header_holds_the_metadata() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.safetensors");
        save_with_metadata(&path, [("w", &scalar(2.0))], &[("format", "pt")])?;
        assert!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(r#""__metadata__":{"format":"pt"}"#));
        assert_eq!(values(&load(&path)?["w"]), [2.0]);
        Ok(())
    }

    #[test]
    fn saves_at_once_leave_one_whole_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("model.safetensors");
        std::thread::scope(|scope| {
            for value in [1.0, 2.0, 3.0, 4.0] {
                let weight = Tensor::from(vec![value; 1 << 14]);
                scope.spawn(move || (0..5).for_each(|_| save(path, [("w", &weight)]).unwrap()));
            }
        });
        assert!(values(&load(path).unwrap()["w"]).windows(2).all(|pair| pair[0] == pair[1]));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn the_next_save_removes_the_draft_of_a_killed_one() {
        const FILE: &str = "RESUMING_FILE";
        if let Some(path) = std::env::var_os(FILE) {
            return save(path, [("w", &scalar(1.0).broadcast_to([1 << 26]))]).unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        let (path, count) = (folder.path().join("model.safetensors"), || folder.path().read_dir().unwrap().count());
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.arg("the_draft_of_a_killed_one").env(FILE, &path).stdout(std::process::Stdio::null());
        let mut child = command.spawn().unwrap();
        while count() == 0 && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!((count(), path.exists()), (1, false));
        save(&path, [("w", &scalar(2.0))]).unwrap();
        assert_eq!((count(), path.exists()), (1, true));
    }
}
