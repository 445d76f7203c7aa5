//! Logs, as compressed chunks that can each be read alone and found by line.
//!
//! While a chunk fills, its pieces are stored in the database every second. The whole chunk
//! then replaces them. A reader keeps a byte offset, so it does not notice.

use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::database::Lock;
use crate::sql::{Transaction, sql};
use crate::{Result, StepId, Store};

const CHUNK: usize = 1 << 20;
/// Output waits at most this long to be stored.
const PATIENCE: Duration = Duration::from_secs(1);
/// A smaller frame is not worth an object.
const INLINE: usize = 4096;
const LEVEL: i32 = 1;

fn line_feeds(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The length of the first `lines` lines, if they all end in `bytes`.
fn length_of(lines: u64, bytes: &[u8]) -> Option<usize> {
    let Some(last) = lines.checked_sub(1) else { return Some(0) };
    memchr::memchr_iter(b'\n', bytes).nth(last as usize).map(|end| end + 1)
}

pub struct LogWriter {
    store: Store,
    step: StepId,
    /// The chunk that is filling, with its offset and first line.
    chunk: Vec<u8>,
    position: u64,
    line: u64,
    /// How many of its bytes and line feeds are stored as pieces.
    stored: (usize, u64),
    due: Option<Instant>,
}

/// A row of `log_chunk`, ready to be written.
pub(crate) struct Frame {
    step: StepId,
    position: u64,
    line: u64,
    size: u64,
    line_feeds: u64,
    data: Vec<u8>,
    object: Option<String>,
    replaces_pieces: bool,
}

impl Frame {
    pub async fn save(self, transaction: &mut Transaction) -> Result<()> {
        if self.replaces_pieces {
            sql!("DELETE FROM log_chunk WHERE step = $1 AND position >= $2", self.step, self.position)
                .run(&mut *transaction)
                .await?;
        }
        sql!(
            "INSERT INTO log_chunk (step, position, first_line, size, data, object)
             VALUES ($1, $2, $3, $4, $5, $6)",
            self.step,
            self.position,
            self.line,
            self.size,
            self.data,
            self.object.as_ref(),
        )
        .run(transaction)
        .await
        .map(drop)
    }
}

impl LogWriter {
    /// Takes bytes without storing them yet.
    pub fn push(&mut self, bytes: &[u8]) {
        self.chunk.extend_from_slice(bytes);
        if !bytes.is_empty() {
            self.due.get_or_insert_with(|| Instant::now() + PATIENCE);
        }
    }

    /// Counts bytes that an earlier writer has stored.
    pub fn skip(&mut self, bytes: &[u8]) {
        self.position += bytes.len() as u64;
        self.line += line_feeds(bytes);
    }

    /// When `flush` should be called, if anything is not stored.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn is_full(&self) -> bool {
        self.chunk.len() >= CHUNK
    }

    pub async fn flush(&mut self) -> Result<()> {
        let frame = if self.is_full() { self.seal().await? } else { self.piece()? };
        let Some(frame) = frame else { return Ok(()) };
        let _turn = self.store.log_turns.acquire().await;
        let mut transaction = self.store.begin(Lock::None).await?;
        frame.save(&mut transaction).await?;
        transaction.commit().await
    }

    fn piece(&mut self) -> Result<Option<Frame>> {
        let frame = self.frame(self.stored)?;
        self.stored = (self.chunk.len(), self.stored.1 + frame.as_ref().map_or(0, |it| it.line_feeds));
        Ok(frame)
    }

    /// Ends the chunk. The caller saves the frame.
    pub(crate) async fn seal(&mut self) -> Result<Option<Frame>> {
        let Some(mut frame) = self.frame((0, 0))? else { return Ok(None) };
        frame.replaces_pieces = self.stored.0 > 0;
        self.store.put_aside(frame.step, frame.position, &mut frame.data, &mut frame.object).await;
        (self.position, self.line) = (self.position + frame.size, self.line + frame.line_feeds);
        self.stored = (0, 0);
        self.chunk.clear();
        Ok(Some(frame))
    }

    fn frame(&mut self, (offset, lines): (usize, u64)) -> Result<Option<Frame>> {
        self.due = None;
        let bytes = &self.chunk[offset..];
        if bytes.is_empty() {
            return Ok(None);
        }
        Ok(Some(Frame {
            step: self.step,
            position: self.position + offset as u64,
            line: self.line + lines,
            size: bytes.len() as u64,
            line_feeds: line_feeds(bytes),
            data: zstd::bulk::compress(bytes, LEVEL)?,
            object: None,
            replaces_pieces: false,
        }))
    }
}

pub struct LogReader {
    store: Store,
    step: StepId,
    cursor: i64,
    /// Lines still to pass over, and then to give.
    skip: u64,
    take: Option<u64>,
}

impl LogReader {
    /// The next bytes, or `None` at what is the end for now.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        while self.take != Some(0) {
            let select = sql!(
                "SELECT position, size, CASE WHEN position + coalesce(size, 1) > $2 THEN data END, object
                 FROM log_chunk WHERE step = $1 AND position <= $2 ORDER BY position DESC LIMIT 1",
                self.step,
                self.cursor,
            );
            type Row = (i64, Option<i64>, Option<Vec<u8>>, Option<String>);
            let Some((position, size, Some(data), object)) = select.row::<Row>(&self.store).await? else {
                break;
            };
            let whole = self.store.unpack(data, object, size).await?;
            let mut bytes = whole.slice(((self.cursor - position) as usize).min(whole.len())..);
            self.cursor = position + size.unwrap_or(1);
            let Some(skipped) = length_of(self.skip, &bytes) else {
                self.skip -= line_feeds(&bytes);
                continue;
            };
            (self.skip, bytes) = (0, bytes.slice(skipped..));
            if let Some(take) = &mut self.take {
                bytes.truncate(length_of(*take, &bytes).unwrap_or(bytes.len()));
                *take -= line_feeds(&bytes);
            }
            if !bytes.is_empty() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }
}

impl Store {
    pub fn log_writer(&self, step: StepId) -> LogWriter {
        LogWriter {
            store: self.clone(),
            step,
            chunk: Vec::new(),
            position: 0,
            line: 1,
            stored: (0, 0),
            due: None,
        }
    }

    /// Reads from `first_line`, which counts from 1, to the end or for `lines` lines.
    pub async fn log_reader(&self, step: StepId, first_line: u64, lines: Option<u64>) -> Result<LogReader> {
        let first_line = first_line.clamp(1, i64::MAX as u64);
        let select = sql!(
            "SELECT position, first_line FROM log_chunk WHERE step = $1 AND first_line < $2 ORDER BY position DESC LIMIT 1",
            step,
            first_line,
        );
        let found = if first_line > 1 { select.row::<(i64, i64)>(self).await? } else { None };
        let (cursor, line) = found.unwrap_or((0, 1));
        Ok(LogReader { store: self.clone(), step, cursor, skip: first_line - line as u64, take: lines })
    }

    /// Writes the log to `out`, byte for byte.
    pub async fn read_log(&self, step: StepId, out: &mut impl Write) -> Result<()> {
        let mut reader = self.log_reader(step, 1, None).await?;
        while let Some(bytes) = reader.next().await? {
            out.write_all(&bytes)?;
        }
        Ok(out.flush()?)
    }

    /// A last line without a line feed counts.
    pub async fn log_lines(&self, step: StepId) -> Result<u64> {
        let select = sql!(
            "SELECT first_line, size, data, object FROM log_chunk WHERE step = $1 ORDER BY position DESC LIMIT 1",
            step,
        );
        let Some((line, size, data, object)) = select.row::<(i64, _, _, _)>(self).await? else {
            return Ok(0);
        };
        let bytes = self.unpack(data, object, size).await?;
        Ok(line as u64 + line_feeds(&bytes) - u64::from(bytes.ends_with(b"\n")))
    }

    async fn unpack(&self, data: Vec<u8>, object: Option<String>, size: Option<i64>) -> Result<Bytes> {
        let frame = match object {
            Some(key) => self.objects.get(&key).await?,
            None => data.into(),
        };
        Ok(match size {
            Some(size) => zstd::bulk::decompress(&frame, size as usize)?.into(),
            None => zstd::decode_all(&frame[..])?.into(),
        })
    }

    /// Moves a frame into an object. While the object store is down, frames stay in the database.
    pub(crate) async fn put_aside(
        &self,
        step: StepId,
        position: u64,
        data: &mut Vec<u8>,
        object: &mut Option<String>,
    ) {
        if data.len() <= INLINE {
            return;
        }
        // A server that was frozen must not overwrite what its successor has stored.
        let key =
            format!("{}/{}/{}-{position}-{}.zst", self.id, step.0 / 1000, step.0, self.server.unwrap_or(0));
        match self.objects.put(&key, Bytes::copy_from_slice(data)).await {
            Ok(true) => (*data, *object) = (Vec::new(), Some(key)),
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "a chunk of a log stays in the database"),
        }
    }
}
