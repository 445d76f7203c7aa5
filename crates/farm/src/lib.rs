//! The engine: builds a commit on each builder, investigates what fails, and keeps the history.

mod bases;
mod build;
mod config;
mod error;
mod event;
mod inquiry;
mod run;
mod state;
mod step;

pub use config::{Config, ConfigError};
pub use error::Error;
pub use event::Event;
pub use run::{Request, run};
pub use state::State;
