//! Starts a tool once, pauses it before `main`, and forks it for each command. LLVM's tools take longer to load than
//! to handle a small input, so `lit --warm` and `reduce` both gain by it.
//!
//! A [`Shim`] starts a [`Paused`] tool, unless `suitable` finds that its fork could differ from a fresh process.

mod launch;
mod paused;
mod suitable;

pub use launch::{Environment, Launch, Limits, send_descriptors};
pub use paused::{Forked, Paused, Shim};
