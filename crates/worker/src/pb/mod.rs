//! The master's side of Twisted's Perspective Broker, as far as a stock `buildbot-worker` uses it.
//!
//! `banana` is the encoding, `jelly` lays Python's values on it, `broker` matches calls with answers,
//! `login` lets a worker in, `session` runs its commands, and `report` gathers what it says of each.

mod banana;
mod broker;
mod jelly;
mod login;
mod report;
mod session;

pub use login::{Login, Worker};
pub use session::Session;
