//! The master's side of Twisted's Perspective Broker, as far as a stock `buildbot-worker` uses it.
//!
//! `banana` is the encoding, `jelly` lays Python's values on it, `broker` matches calls with answers,
//! `login` lets a worker in, and `session` runs its commands.

mod banana;
mod broker;
mod jelly;
mod login;
mod session;

pub use banana::{Decoder, Item, Malformed};
pub use login::{Login, Worker};
pub use session::Session;
