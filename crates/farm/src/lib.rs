//! The engine: builds a commit on each builder, investigates what fails, and keeps the history.

mod bases;
mod build;
mod config;
mod delivery;
mod errands;
mod error;
mod event;
mod inquiry;
mod results;
mod run;
mod state;
mod step;

pub use config::{Config, ConfigError};
pub use errands::{check_pull, deliver, revert};
pub use error::Error;
pub use event::Event;
pub use run::{Request, run};
pub use state::State;
