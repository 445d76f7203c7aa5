//! Runs the real binary, with real git and real tools. `scripts/test` installs them.

mod command_line;
mod input;
mod steps;
mod support;
mod tools;
mod verdicts;
