//! The lists and the counts at the end of a run.

use super::{Row, print, stars};
use crate::options::Options;
use crate::outcome::{CODES, Code};
use crate::paths::{relative, text};

/// `own_codes` are the configs', in the order in which they made them.
pub fn print_all(rows: &[Row], own_codes: &[Code], seconds: f64, options: &Options) {
    let mut groups: Vec<(&Code, Vec<&Row>)> = Vec::new();
    for code in CODES.iter().chain(own_codes).chain(rows.iter().map(|row| &row.outcome.code)) {
        if !groups.iter().any(|(known, _)| known.name == code.name) {
            groups.push((code, rows.iter().filter(|row| row.outcome.code.name == code.name).collect()));
        }
    }
    groups.retain(|(_, rows)| !rows.is_empty());
    let mut out = String::new();
    for (code, rows) in groups
        .iter_mut()
        .filter(|(code, _)| code.is_failure || options.listed.iter().any(|name| *name == code.name))
    {
        rows.sort_by(|one, other| one.test.name.cmp(&other.test.name));
        out += &format!("{}\n{} Tests ({}):\n", stars(20), code.label, rows.len());
        for Row { test, .. } in rows.iter().copied() {
            out += &format!(
                "  {}\n",
                if options.relative_paths { text(relative(&test.file())) } else { test.name.clone() }
            );
        }
        out.push('\n');
    }
    if !options.terse {
        out += &format!("\nTesting Time: {seconds:.2}s\n");
    }
    out += &format!("\nTotal Discovered Tests: {}\n", rows.len());
    groups.retain(|(code, _)| code.is_failure || !options.terse);
    let labels = groups.iter().map(|(code, _)| code.label.chars().count()).max().unwrap_or_default();
    let digits = groups.iter().map(|(_, rows)| rows.len().to_string().len()).max().unwrap_or_default();
    for (code, own) in &groups {
        let share = own.len() as f64 / rows.len() as f64 * 100.0;
        out += &format!("  {:labels$}: {:digits$} ({share:.2}%)\n", code.label, own.len());
    }
    print(&out);
}
