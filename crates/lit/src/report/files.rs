//! lit's four report files.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Row, Spool};
use crate::outcome::{EXCLUDED, Outcome, SKIPPED, UNSUPPORTED};
use crate::suite::by_suite_and_path;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Json,
    Xunit,
    ResultDb,
    Trace,
}

/// A list that is made as it is written.
struct Stream<F>(F);

impl<F: Fn() -> I, I: Iterator<Item = Value>> Serialize for Stream<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

#[derive(Serialize)]
struct Document<T> {
    __version__: [u32; 3],
    elapsed: f64,
    tests: T,
}

fn json_entry(name: &str, outcome: &Outcome, output: &str) -> Value {
    let mut entry =
        json!({"code": outcome.code.name, "elapsed": outcome.elapsed, "name": name, "output": output});
    if !outcome.metrics.is_empty() {
        entry["metrics"] =
            outcome.metrics.iter().map(|(name, metric)| (name.clone(), metric.data.clone())).collect();
    }
    entry
}

/// A micro-result may take its times from the `whole`.
fn resultdb_entry(name: &str, outcome: &Outcome, whole: &Outcome, output: &str) -> Value {
    let start = UNIX_EPOCH + Duration::try_from_secs_f64(whole.start.unwrap_or_default()).unwrap_or_default();
    let mut entry = json!({
        "artifacts": {"artifact-content-in-request": {"contents": BASE64_STANDARD.encode(output)}},
        "duration": format!("{:.9}s", outcome.elapsed.or(whole.elapsed).unwrap_or_default()),
        "expected": !outcome.code.is_failure,
        "start_time": humantime::format_rfc3339_micros(start).to_string(),
        "summary_html": r#"<p><text-artifact artifact-id="artifact-content-in-request"></p>"#,
        "testId": name,
    });
    entry["status"] = match &*outcome.code.name {
        "PASS" | "XPASS" | "FLAKYPASS" | "FIXED" => "PASS",
        "FAIL" | "XFAIL" => "FAIL",
        "UNSUPPORTED" | "SKIPPED" | "EXCLUDED" => "SKIP",
        "UNRESOLVED" | "TIMEOUT" => "ABORT",
        _ => return entry,
    }
    .into();
    entry
}

fn is_skipped(row: &Row) -> bool {
    !row.outcome.code.was_run() || row.outcome.code == UNSUPPORTED
}

/// XML can hold no others, even as references.
fn xml_letters(text: &str) -> String {
    text.chars().filter(|it| matches!(it, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)).collect()
}

fn attribute(text: &str) -> String {
    let references = [
        ("&", "&amp;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("\"", "&quot;"),
        ("\n", "&#10;"),
        ("\r", "&#13;"),
        ("\t", "&#9;"),
    ];
    format!("\"{}\"", references.iter().fold(xml_letters(text), |text, (from, to)| text.replace(from, to)))
}

fn xunit(
    out: &mut dyn Write,
    rows: &[&Row],
    spool: &Spool,
    (version, seconds): (u32, f64),
) -> io::Result<()> {
    let mut rows = rows.to_vec();
    rows.sort_by(|one, other| by_suite_and_path(&one.test, &other.test));
    let time = |row: &&Row| row.outcome.elapsed.unwrap_or_default();
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites time=\"{seconds:.2}\">")?;
    for own in rows.chunk_by(|one, other| one.test.suite.number == other.test.suite.number) {
        let suite = own[0].test.suite.config.name.replace('.', "-");
        let (failures, skipped) = (
            own.iter().filter(|row| row.outcome.code.is_failure).count(),
            own.iter().filter(|row| is_skipped(row)).count(),
        );
        let total: f64 = own.iter().map(time).sum();
        let total = if version < 20 { String::new() } else { format!(r#" time="{total:.2}""#) };
        writeln!(
            out,
            r#"<testsuite name={} tests="{}" failures="{failures}" skipped="{skipped}"{total}>"#,
            attribute(&suite),
            own.len()
        )?;
        for row in own {
            let mut parts = row.test.parts();
            let (name, folder) = (parts.pop().unwrap_or_default(), parts.join("/").replace('.', "_"));
            let class = format!("{suite}.{}", if folder.is_empty() { &suite } else { &folder });
            write!(
                out,
                r#"<testcase classname={} name={} time="{:.2}""#,
                attribute(&class),
                attribute(name),
                time(row)
            )?;
            let reason = match &row.outcome.code {
                code if *code == EXCLUDED => "Test not selected (--filter, --max-tests)".to_owned(),
                code if *code == SKIPPED => "User interrupt".to_owned(),
                _ if row.outcome.missing.is_empty() => "Unsupported configuration".to_owned(),
                _ => format!("Missing required feature(s): {}", row.outcome.missing.join(", ")),
            };
            if row.outcome.code.is_failure {
                let output = xml_letters(&spool.output(row)).replace("]]>", "]]]]><![CDATA[>");
                writeln!(out, ">\n  <failure><![CDATA[{output}]]></failure>\n</testcase>")?;
            } else if is_skipped(row) {
                writeln!(out, ">\n  <skipped message={}/>\n</testcase>", attribute(&reason))?;
            } else {
                writeln!(out, "/>")?;
            }
        }
        writeln!(out, "</testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn entries(kind: Kind, row: &Row, spool: &Spool) -> Vec<Value> {
    let (name, whole) = (&row.test.name, &row.outcome);
    let parts = whole.parts.iter().map(|(own, part)| (format!("{name}:{own}"), part));
    if kind == Kind::Json {
        return parts
            .map(|(name, part)| json_entry(&name, part, &part.output))
            .chain([json_entry(name, whole, &spool.output(row))])
            .collect();
    }
    let parts = parts.map(|(name, part)| resultdb_entry(&(name + "microres"), part, whole, &part.output));
    [resultdb_entry(name, whole, whole, &spool.output(row))].into_iter().chain(parts).collect()
}

/// With `is_unique`, random letters go before the name's extension.
pub fn write(
    (kind, path): (Kind, &Path),
    is_unique: bool,
    rows: &[&Row],
    spool: &Spool,
    (version, seconds): ([u32; 3], f64),
) -> io::Result<PathBuf> {
    let (file, path) = if is_unique {
        let ending = path.extension().map(|it| format!(".{}", it.display())).unwrap_or_default();
        let stem = format!("{}.", path.file_stem().unwrap_or_default().display());
        tempfile::Builder::new()
            .prefix(&stem)
            .suffix(&ending)
            .rand_bytes(8)
            .tempfile_in(path.parent().unwrap_or(path))?
            .keep()?
    } else {
        (std::fs::File::create(path)?, path.to_owned())
    };
    let mut out = BufWriter::new(file);
    match kind {
        Kind::Xunit => xunit(&mut out, rows, spool, (version[0], seconds))?,
        Kind::Trace => {
            let first = rows.iter().filter_map(|row| row.outcome.start).fold(f64::INFINITY, f64::min);
            let event = |row: &&Row| {
                let [ts, dur] = [row.outcome.start.map(|start| start - first), row.outcome.elapsed]
                    .map(|it| (it.unwrap_or_default() * 1e6) as u64);
                json!({"dur": dur, "name": row.test.name, "ph": "X", "pid": row.outcome.worker, "tid": 1, "ts": ts})
            };
            let events = Stream(|| rows.iter().filter(|row| !is_skipped(row)).map(event));
            serde_json::to_writer_pretty(
                &mut out,
                &std::collections::BTreeMap::from([("traceEvents", events)]),
            )?;
        }
        Kind::Json | Kind::ResultDb => {
            let tests = Stream(|| {
                rows.iter().filter(|row| row.outcome.code.was_run()).flat_map(|row| entries(kind, row, spool))
            });
            serde_json::to_writer_pretty(
                &mut out,
                &Document { __version__: version, elapsed: seconds, tests },
            )?;
            writeln!(out)?;
        }
    }
    out.flush().map(|()| path)
}
