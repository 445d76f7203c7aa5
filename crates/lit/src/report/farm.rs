//! What passes between the runner and a whobroke that is building: the tests to run, and all their results.

use std::io::{self, BufWriter, Write};

use serde_json::json;
use whobroke_model::runner::{ONLY, RESULTS_LINE, RESULTS_PREFIX, WANTS_RESULTS};

use super::{Row, Spool, print};
use crate::outcome::{EXCLUDED, SKIPPED};

/// Of a failed test's output, the farm gets so much of the end. It looks for the cause there.
const OUTPUT: usize = 64 << 10;
const MOST_OUTPUTS: usize = 1000;

pub fn wanted() -> Option<Vec<String>> {
    Some(std::env::var(ONLY).ok().filter(|names| !names.is_empty())?.lines().map(str::to_owned).collect())
}

/// Writes lit's JSON to a file that the farm takes away, and says where in the log.
pub fn hand_over(rows: &[Row], spool: &Spool) -> io::Result<()> {
    if std::env::var_os(WANTS_RESULTS).is_none() {
        return Ok(());
    }
    let file = tempfile::Builder::new().prefix(RESULTS_PREFIX).suffix(".json").tempfile()?;
    let mut out = BufWriter::new(file.as_file());
    write!(out, r#"{{"tests": ["#)?;
    // A GoogleTest that skipped itself has a time. A test that the run did not reach has none.
    let is_told = |row: &&Row| {
        row.outcome.code != EXCLUDED && (row.outcome.code != SKIPPED || row.outcome.elapsed.is_none())
    };
    let mut outputs = 0..MOST_OUTPUTS;
    for (place, row) in rows.iter().filter(is_told).enumerate() {
        let code = &row.outcome.code;
        let output =
            if code.is_failure && outputs.next().is_some() { spool.output(row) } else { String::new() };
        let output = &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT))..];
        // The farm takes a code that it does not know for a failure.
        let is_known = code.is_failure || crate::outcome::CODES.contains(code);
        let entry = json!({"name": row.test.name, "code": if is_known { &code.name } else { "UNSUPPORTED" }, "output": output});
        writeln!(out, "{}{entry}", if place == 0 { "" } else { "," })?;
    }
    writeln!(out, "]}}").and_then(|()| out.flush())?;
    drop(out);
    print(&format!("{RESULTS_LINE}{}\n", file.keep()?.1.display()));
    Ok(())
}
