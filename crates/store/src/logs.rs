//! Logs, as compressed chunks that can each be read alone.

use std::io::Write;
use std::time::{Duration, Instant};

use crate::{Result, StepId, Store};

const CHUNK: usize = 1 << 20;
/// A slow log is stored this often, which bounds what a kill can lose.
const PATIENCE: Duration = Duration::from_secs(2);
const LEVEL: i32 = 3;

pub struct LogWriter {
    store: Store,
    step: StepId,
    pending: Vec<u8>,
    position: i64,
    line: i64,
    flushed: Instant,
}

impl LogWriter {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= CHUNK || self.flushed.elapsed() >= PATIENCE {
            self.flush().await
        } else {
            Ok(())
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.flushed = Instant::now();
        if self.pending.is_empty() {
            return Ok(());
        }
        sqlx::query("INSERT INTO log_chunk (step, position, first_line, data) VALUES ($1, $2, $3, $4)")
            .bind(self.step.0)
            .bind(self.position)
            .bind(self.line)
            .bind(zstd::bulk::compress(&self.pending, LEVEL)?)
            .execute(&self.store.pool)
            .await?;
        self.position += 1;
        self.line += memchr::memchr_iter(b'\n', &self.pending).count() as i64;
        self.pending.clear();
        Ok(())
    }
}

impl Store {
    pub fn log_writer(&self, step: StepId) -> LogWriter {
        LogWriter {
            store: self.clone(),
            step,
            pending: Vec::new(),
            position: 0,
            line: 1,
            flushed: Instant::now(),
        }
    }

    /// Writes the log to `out`, byte for byte.
    pub async fn read_log(&self, step: StepId, out: &mut impl Write) -> Result<()> {
        for position in 0_i64.. {
            let select = sqlx::query_scalar("SELECT data FROM log_chunk WHERE step = $1 AND position = $2");
            let chunk: Option<Vec<u8>> =
                select.bind(step.0).bind(position).fetch_optional(&self.pool).await?;
            let Some(chunk) = chunk else { break };
            zstd::stream::copy_decode(&chunk[..], &mut *out)?;
        }
        Ok(out.flush()?)
    }
}
