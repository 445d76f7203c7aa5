//! Renders findings and verdicts as terminal text, Markdown and JSON.
//!
//! Whatever came from a log or a commit stays text: in a terminal it holds no control characters,
//! and in Markdown it stands only inside code spans and fences that it cannot close.

mod excerpt;
mod json;
mod markdown;
mod text;
mod verdict;

use whobroke_model::{Build, Explanation, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With ANSI colours, which the caller strips where they are not wanted.
    Text,
    Markdown,
    Json,
}

pub fn explanation(explanation: &Explanation, format: Format) -> String {
    match format {
        Format::Text => text::explanation(explanation),
        Format::Markdown => markdown::explanation(explanation),
        Format::Json => json::document(explanation),
    }
}

pub fn run(report: &Report, format: Format) -> String {
    match format {
        Format::Text => text::run(report),
        Format::Markdown => markdown::run(report),
        Format::Json => json::document(report),
    }
}

/// A list has no Markdown of its own: that is the text in a fence.
pub fn builds(builds: &[Build], format: Format) -> String {
    match format {
        Format::Text => text::builds(builds),
        Format::Markdown => markdown::fenced("text", text::builds(builds).trim_end()),
        Format::Json => json::document(&serde_json::json!({ "builds": builds })),
    }
}
