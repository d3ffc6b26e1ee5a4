//! No rank trains alone because its launcher, or the threading level of MPI, is another than was assumed.

use bprop::prelude::*;

use crate::launch::*;

/// Set in the processes that a test starts.
const INSIDE: &str = "COLLECTIVES_INSIDE";

fn count_ranks() -> Result<f64> {
    Tensor::scalar(1.0).all_reduce(ReduceOp::Sum).item()
}

fn report(count: Result<f64>) {
    count.map_or_else(|error| println!("refused: {error}"), |count| println!("counted {count}"));
}

/// What a test says in a process of its own with these variables.
fn said(test: &str, variables: &[(&str, &str)]) -> String {
    watch(alone(&format!("launchers::{test}")).env(INSIDE, "1").envs(variables.iter().copied())).text
}

#[test]
fn a_process_that_is_known_to_be_alone_works() {
    if std::env::var_os(INSIDE).is_some() {
        return report(count_ranks());
    }
    for variables in [&[("PMI_SIZE", "1"), ("PMI_RANK", "0")][..], &[("SLURM_STEP_NUM_TASKS", "1")], &[]] {
        let text = said("a_process_that_is_known", variables);
        assert!(text.contains("counted 1"), "{variables:?}: {text}");
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn any_sign_of_a_launcher_needs_the_feature() {
    if std::env::var_os(INSIDE).is_some() {
        return report(count_ranks());
    }
    let signs = [
        &[("PMIX_RANK", "0")][..],
        &[("PMIX_RANK", "1"), ("PMI_SIZE", "1")],
        &[("PMIX_RANK", "1"), ("SLURM_STEP_NUM_TASKS", "1")],
        &[("PMI_PORT", "unused")],
        &[("PMI_RANK", "1")],
    ];
    for variables in signs {
        let text = said("any_sign", variables);
        assert!(text.contains(&format!("`{}` shows", variables[0].0)) && text.contains("`mpi` feature"), "{text}");
    }
}

#[cfg(feature = "mpi")]
mod with_mpi {
    use std::ffi::{c_char, c_int};
    use std::ptr::null_mut;

    use super::*;

    unsafe extern "C" {
        fn MPI_Init_thread(
            count: *mut c_int,
            words: *mut *mut *mut c_char,
            wanted: c_int,
            granted: *mut c_int,
        ) -> c_int;
        fn MPI_Finalize() -> c_int;
    }

    fn said_by_two(test: &str) -> String {
        let Ended { succeeded, text } = watch(on_ranks(2, &format!("with_mpi::{test}")).env(INSIDE, "1"));
        assert!(succeeded, "{text}");
        text
    }

    #[test]
    fn ranks_that_are_not_told_their_number_find_each_other() {
        if std::env::var_os(INSIDE).is_some() {
            // SAFETY: this is the only test of its process, and MPI has not started.
            unsafe { std::env::remove_var("OMPI_COMM_WORLD_SIZE") };
            // The thread that makes the first collective ends before MPI does.
            return report(std::thread::spawn(count_ranks).join().unwrap());
        }
        let text = said_by_two("ranks_that_are_not_told");
        assert_eq!(text.matches("counted 2").count(), 2, "{text}");
    }

    #[test]
    fn a_rank_that_mpi_sees_alone_is_refused() {
        if std::env::var_os(INSIDE).is_some() {
            return report(count_ranks());
        }
        let only_itself = [("OMPI_MCA_ess_singleton_isolated", "1"), ("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self")];
        let text = said("with_mpi::a_rank_that_mpi", &[&only_itself[..], &[("PALS_RANKID", "1")]].concat());
        assert!(text.contains("`PALS_RANKID` shows") && text.contains("MPI sees 1"), "{text}");
    }

    #[test]
    fn a_low_threading_level_lets_in_only_the_main_thread() {
        if std::env::var_os(INSIDE).is_some() {
            const FUNNELED: c_int = 1;
            // SAFETY: MPI has not started, and it takes null for the command line.
            unsafe { MPI_Init_thread(null_mut(), null_mut(), FUNNELED, &mut 0) };
            report(count_ranks());
            report(std::thread::spawn(count_ranks).join().unwrap());
            // SAFETY: this thread started MPI, and no other one uses it.
            unsafe { MPI_Finalize() };
            return report(count_ranks());
        }
        let text = said_by_two("a_low_threading_level");
        for phrase in ["counted 2", "threading level `Funneled`", "MPI has been finalised"] {
            assert_eq!(text.matches(phrase).count(), 2, "{text}");
        }
    }
}
