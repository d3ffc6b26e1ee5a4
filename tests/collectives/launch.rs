//! Runs this program's own tests in other processes, under a watchdog.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Far more than any job takes on a busy machine.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Ended {
    pub succeeded: bool,
    /// Standard output and standard error.
    pub text: String,
}

/// The tests whose names contain `filter`, one after another, in one process.
pub fn alone(filter: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([filter, "--test-threads=1", "--nocapture"]);
    command
}

/// The same on several ranks of Open MPI, which reach each other only through shared memory and loopback.
#[cfg(feature = "mpi")]
pub fn on_ranks(ranks: usize, filter: &str) -> Command {
    let (mut command, each) = (Command::new("mpirun"), alone(filter));
    command.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", "localhost"]);
    for setting in [["pml", "ob1"], ["btl", "self,vader"], ["oob_tcp_if_include", "lo"], ["mpi_yield_when_idle", "1"]] {
        command.arg("--mca").args(setting);
    }
    command.args(["-n", &ranks.to_string()]).arg(each.get_program()).args(each.get_args());
    command
}

/// Runs a job, one at a time, and fails if it hangs.
pub fn watch(command: &mut Command) -> Ended {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut job = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    // The pipe closes only once the command has let go of it.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let output = std::thread::spawn(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned()).unwrap()
    });
    let start = Instant::now();
    while job.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
    let hangs = job.try_wait().unwrap().is_none();
    if hangs {
        // Unlike `Child::kill`, this lets `mpirun` end its ranks.
        Command::new("sh").args(["-c", &format!("kill {}", job.id())]).status().unwrap();
    }
    let (succeeded, text) = (job.wait().unwrap().success(), output.join().unwrap());
    assert!(!hangs, "the job hangs:\n{text}");
    Ended { succeeded, text }
}
