//! Counts the commands that `--warm` forked, and the reasons why it did not fork the others.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// How many processes of one tool are paused at most.
pub const MAX_LAYOUTS: usize = 16;

/// Why a command was started cold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ColdReason {
    EarlyUse,
    NoLayoutLeft,
    TooManyPaused,
    Limits,
    Environment,
    ToolChanged,
    ForkFailed,
    Rerun,
    Refused { tool: PathBuf, reason: String },
}

/// What ran a test's commands in place of the internal shell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OtherExecutor {
    ExternalShell,
    Python,
    GoogleTest,
}

#[derive(Default)]
pub struct Stats {
    pub forked: usize,
    /// How many commands were started cold, for each reason.
    pub cold: BTreeMap<ColdReason, usize>,
    /// How many tests each other executor ran. Their commands are not seen, and so not counted.
    pub other_executors: BTreeMap<OtherExecutor, usize>,
}

fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

impl ColdReason {
    fn explain(&self) -> String {
        match self {
            Self::EarlyUse => {
                "a process of a tool is paused only once it has been wanted three times".to_owned()
            }
            Self::NoLayoutLeft => format!("the test had {MAX_LAYOUTS} forks of its tool already"),
            Self::TooManyPaused => "too many processes were paused already".to_owned(),
            Self::Limits => "the stack or the address space was limited".to_owned(),
            Self::Environment => "a variable that the tool reads while it loads was changed".to_owned(),
            Self::ToolChanged => "the tool or one of its libraries had changed".to_owned(),
            Self::ForkFailed => "the paused tool could not take the command".to_owned(),
            Self::Rerun => "the test had failed, and was run again cold".to_owned(),
            Self::Refused { tool, reason } => format!("{} was not kept warm: {reason}", tool.display()),
        }
    }
}

impl OtherExecutor {
    fn explain(self) -> &'static str {
        match self {
            Self::ExternalShell => {
                "under the external shell; LLVM's suites take the internal one with LIT_USE_INTERNAL_SHELL=1"
            }
            Self::Python => "in Python workers",
            Self::GoogleTest => "of GoogleTest programs",
        }
    }
}

impl Stats {
    /// Returns the notes that end a run.
    pub fn notes(&self) -> Vec<String> {
        let total = self.forked + self.cold.values().sum::<usize>();
        let mut notes = vec![match total {
            0 => "--warm forked 0 commands".to_owned(),
            _ => format!("--warm forked {} of {}", self.forked, counted(total, "command")),
        }];
        for (reason, &count) in &self.cold {
            notes.push(format!("  {count} started plainly: {}", reason.explain()));
        }
        for (executor, &count) in &self.other_executors {
            notes.push(format!("--warm does nothing for {} {}", counted(count, "test"), executor.explain()));
        }
        notes
    }
}
