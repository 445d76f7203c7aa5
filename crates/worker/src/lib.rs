//! Runs a build's commands on this machine, and reads the annotations in their output.

mod annotations;
mod command;

pub use annotations::Annotations;
pub use command::{Ending, Event, Running, Task};
