//! What commands print, in bounded memory.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::event::{PollFd, PollFlags, poll};

/// How much of the start of a stream is kept, and as much of its end.
const KEPT: usize = 2 << 20;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: Vec<u8>,
    length: u64,
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Capture {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut capture = Self::default();
        capture.push(bytes);
        capture
    }

    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.length += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend(first);
        self.tail.extend(&rest[rest.len().saturating_sub(KEPT)..]);
        if self.tail.len() >= 2 * KEPT {
            self.tail.drain(..self.tail.len() - KEPT);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn is_blank(&self) -> bool {
        self.head.trim_ascii().is_empty() && self.tail.trim_ascii().is_empty()
    }

    pub fn left_out(&self) -> u64 {
        self.length - (self.head.len() + self.tail.len().min(KEPT)) as u64
    }

    pub fn text(&self) -> String {
        let gap = match self.left_out() {
            0 => String::new(),
            bytes => format!("\n[{bytes} bytes are left out]\n"),
        };
        let tail = &self.tail[self.tail.len().saturating_sub(KEPT)..];
        String::from_utf8_lossy(&[&self.head, gap.as_bytes(), tail].concat()).into_owned()
    }
}

/// Reads two pipes to their ends, whichever fills first.
pub fn drain(mut pipes: [Option<File>; 2]) -> io::Result<[Capture; 2]> {
    let (mut captures, mut buffer) = (<[Capture; 2]>::default(), [0; 16 << 10]);
    while let [Some(first), Some(second)] = &pipes {
        let mut events = [PollFd::new(first, PollFlags::IN), PollFd::new(second, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut events, None))?;
        let ready = events.map(|event| !event.revents().is_empty());
        for ((pipe, capture), _) in
            pipes.iter_mut().zip(&mut captures).zip(ready).filter(|(_, is_ready)| *is_ready)
        {
            match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
                0 => *pipe = None,
                count => capture.push(&buffer[..count]),
            }
        }
    }
    for (pipe, capture) in pipes.iter_mut().zip(&mut captures) {
        pipe.as_mut().map(|pipe| io::copy(pipe, capture)).transpose()?;
    }
    Ok(captures)
}
