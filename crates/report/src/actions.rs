//! GitHub Actions' workflow commands, by which findings show on a run and beside the code.

use whobroke_model::{Explanation, Finding};

use crate::excerpt::{self, plain};

/// GitHub shows no more for one step.
const MOST: usize = 10;

/// `workspace` is the checkout's path, which annotations must leave out.
pub fn annotations(explanation: &Explanation, workspace: &str) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(&plain(text)).replace(':', "%3A").replace(',', "%2C");
    let annotation = |finding: &Finding| {
        let place = finding.location.iter().map(|at| {
            let file = at
                .file
                .strip_prefix(&format!("{workspace}/"))
                .filter(|_| !workspace.is_empty())
                .unwrap_or(&at.file);
            format!(
                "file={},line={},",
                property(file.trim_start_matches("../").trim_start_matches("./")),
                at.line
            )
        });
        let title = finding
            .test
            .as_ref()
            .map_or(finding.kind.to_string(), |test| format!("{}: {test}", finding.kind));
        let rows = excerpt::numbered(finding).map(|(gutter, text)| format!("\n{gutter} {text}"));
        let message = plain(&finding.headline) + &rows.collect::<String>();
        format!("::error {}title={}::{}\n", place.collect::<String>(), property(&title), data(&message))
    };
    explanation.findings.iter().take(MOST).map(annotation).collect()
}
