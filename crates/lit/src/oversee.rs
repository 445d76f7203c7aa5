//! Starts the workers, takes their results, and ends what runs too long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::outcome::{Outcome, TIMEOUT};
use crate::process::lock;
use crate::settings::STACK;
use crate::worker::{Crew, Slot, Worker};

const TICK: Duration = Duration::from_millis(25);
/// A worker that is not back so long after its processes were killed is stuck in this process, perhaps on a FIFO.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Finished,
    Interrupted,
    MaxFailures,
    MaxTime,
}

fn hire(crew: &Arc<Crew>, number: usize, results: &SyncSender<(usize, Outcome)>) -> std::io::Result<Slot> {
    let (slot, results) = (Slot::default(), results.clone());
    let worker = Worker { crew: crew.clone(), number, slot: slot.clone(), python: None };
    std::thread::Builder::new().stack_size(STACK).spawn(move || worker.work(&results))?;
    Ok(slot)
}

/// Returns the test's result if its worker has to be given up.
fn enforce_timeout(crew: &Crew, slot: &Slot) -> Option<(usize, Outcome)> {
    let mut slot = lock(slot);
    let late = Instant::now().checked_duration_since(slot.as_ref()?.deadline?)?;
    if !slot.as_ref()?.family.is_stopped() {
        slot.as_mut()?.deadline = Some(Instant::now());
        slot.as_ref()?.family.stop();
        return None;
    }
    let busy = slot.take_if(|_| late > GRACE)?;
    crew.queue.give_back(&busy.ticket);
    let (seconds, command) =
        (crew.settings.timeout_of(&crew.tests[busy.ticket.0]), lock(&busy.family.command));
    let output = format!(
        "Exit Code: -9\nTimeout: Reached timeout of {seconds} seconds\n\nCommand Output (stdout):\n--\n# {command}\n# error: command reached timeout: True\n\n--\n"
    );
    let elapsed = busy.since.elapsed().as_secs_f64();
    let start = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() - elapsed;
    Some((
        busy.ticket.0,
        Outcome { elapsed: Some(elapsed), start: Some(start), ..Outcome::new(TIMEOUT, output) },
    ))
}

/// Gives `take` each result, with the test's place. No process of a test outlives an early end.
pub fn run(
    crew: &Arc<Crew>,
    count: usize,
    interrupted: &AtomicBool,
    take: &mut dyn FnMut(usize, Outcome),
) -> std::io::Result<End> {
    let options = &crew.settings.options;
    let workers = options.workers.min(count);
    let (sender, results) = mpsc::sync_channel(4 * workers);
    let mut slots = (1..=workers).map(|number| hire(crew, number, &sender)).collect::<Result<Vec<_>, _>>()?;
    let (start, mut next_round, mut left, mut failures) = (Instant::now(), Instant::now() + TICK, count, 0);
    let mut arrived = Vec::new();
    let end = loop {
        if left == 0 {
            break End::Finished;
        } else if interrupted.load(Ordering::Relaxed) {
            break End::Interrupted;
        } else if options.max_time.is_some_and(|seconds| start.elapsed().as_secs() >= seconds) {
            break End::MaxTime;
        }
        if Instant::now() >= next_round {
            for (slot, number) in slots.iter_mut().zip(1..) {
                if let Some(result) = enforce_timeout(crew, slot) {
                    arrived.push(result);
                    *slot = hire(crew, number, &sender)?;
                }
            }
            next_round = Instant::now() + TICK;
        }
        match arrived.pop().map_or_else(|| results.recv_timeout(TICK), Ok) {
            Ok((place, outcome)) => {
                (left, failures) = (left - 1, failures + usize::from(outcome.code.is_failure));
                take(place, outcome);
                if Some(failures) == options.max_failures {
                    break End::MaxFailures;
                }
            }
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {}
        }
    };
    crew.is_over.store(true, Ordering::SeqCst);
    crew.queue.close();
    drop(results);
    if end != End::Finished {
        let families: Vec<_> =
            slots.iter().filter_map(|slot| Some(lock(slot).as_ref()?.family.clone())).collect();
        families.iter().for_each(|family| family.stop());
        // A worker that was just starting a process kills it itself.
        let patience = Instant::now() + GRACE;
        while slots.iter().any(|slot| lock(slot).is_some()) && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(2));
        }
        let mark = crew.settings.scratch.get("TMPDIR").map(|folder| format!("TMPDIR={folder}"));
        whobroke_process::kill_groups(&[], mark.as_slice());
    }
    Ok(end)
}
