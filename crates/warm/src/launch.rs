//! What a process is started with: its program, environment, resource limits and descriptors.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::{Deserialize, Serialize};

pub type Environment = BTreeMap<String, String>;

/// What `umask` and `ulimit` have set. `None` leaves a limit as it is, and `u64::MAX` lifts it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub umask: Option<u64>,
    pub address_space: Option<u64>,
    pub stack: Option<u64>,
    pub open_files: Option<u64>,
    pub file_size: Option<u64>,
    pub core_size: Option<u64>,
}

pub struct Launch<'a> {
    pub program: &'a Path,
    /// The arguments, starting with the name that the program is called by.
    pub words: &'a [String],
    pub directory: &'a Path,
    pub environment: &'a Environment,
    pub limits: Limits,
}

/// Sends up to four descriptors to a process that forks for each command.
pub fn send_descriptors(socket: &UnixStream, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    sendmsg(socket, &[IoSlice::new(b"!")], &mut control, SendFlags::empty())?;
    Ok(())
}
