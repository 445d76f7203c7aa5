//! A command that runs on whether or not a server listens, with its output in a file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::wire::{Frame, Reply, ToServer};
use crate::command::{Ending, Event};
use crate::job::Job;
use crate::local::Local;
use crate::mask::Masker;
use crate::results::Watch;

pub(super) const PIECE: usize = 128 << 10;

#[derive(Clone, Default)]
struct Progress {
    length: u64,
    end: Option<Result<Ending, String>>,
}

pub(super) struct Spool {
    pub step: Option<u32>,
    pub results: Watch,
    pub stop: CancellationToken,
    /// It has no name, so it goes when the worker does.
    file: Arc<File>,
    progress: watch::Receiver<Progress>,
    task: JoinHandle<Local>,
}

impl Spool {
    pub fn start(mut local: Local, job: &Job, step: Option<u32>, file: File, masker: Masker) -> Self {
        local.start(job);
        let (file, stop, (sender, progress)) =
            (Arc::new(file), CancellationToken::new(), watch::channel(Progress::default()));
        let (results, limit) = (local.results.clone(), job.log_limit);
        let (writer, stopper) = (file.clone(), stop.clone());
        let task = tokio::spawn(async move {
            let end = record(&mut local, &writer, masker, (&stopper, limit), &sender).await;
            sender.send_modify(|progress| {
                progress.end = Some(end.map_err(|problem| format!("cannot spool the output: {problem}")))
            });
            local
        });
        Self { step, results, stop, file, progress, task }
    }

    /// Ends the command, and gives back the build's other processes. Dropping those kills them.
    pub async fn close(self) -> Option<Local> {
        self.stop.cancel();
        self.task.await.ok()
    }

    /// Sends the output from `offset` as it comes, and then the ending.
    pub fn send(
        &self,
        call: u64,
        mut offset: u64,
        out: mpsc::Sender<Frame>,
    ) -> impl Future<Output = ()> + use<> {
        let (file, mut progress) = (self.file.clone(), self.progress.clone());
        async move {
            let reply = loop {
                let now = progress
                    .wait_for(|now| now.length != offset || now.end.is_some())
                    .await
                    .map(|now| now.clone());
                let Ok(Progress { length, end }) = now else { return };
                let mut piece = vec![0; length.saturating_sub(offset).min(PIECE as u64) as usize];
                match (file.read_exact_at(&mut piece, offset), end) {
                    _ if offset > length => break Reply::Failed("it no longer has the output".to_owned()),
                    (Err(problem), _) => break Reply::Failed(format!("cannot read the spool: {problem}")),
                    (_, Some(end)) if piece.is_empty() => break end.map_or_else(Reply::Failed, Reply::Ended),
                    _ => offset += piece.len() as u64,
                }
                if out.send(Frame::output(call, &piece)).await.is_err() {
                    return;
                }
            };
            out.send(Frame::of(&ToServer::Reply { call, reply })).await.ok();
        }
    }
}

async fn record(
    local: &mut Local,
    mut file: &File,
    mut masker: Masker,
    (stop, limit): (&CancellationToken, u64),
    progress: &watch::Sender<Progress>,
) -> io::Result<Ending> {
    loop {
        let (bytes, ending) = match local.next(stop).await? {
            Event::Output(bytes) => (masker.feed(bytes), None),
            Event::Ended(ending) => (masker.finish(), Some(ending)),
        };
        file.write_all(&bytes)?;
        progress.send_modify(|progress| progress.length += bytes.len() as u64);
        if let Some(ending) = ending {
            return Ok(ending);
        }
        if progress.borrow().length > limit {
            stop.cancel();
        }
    }
}
