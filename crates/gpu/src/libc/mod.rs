//! `gpu libc-config`: the value of each of LLVM libc's options, and where it comes from.

mod layers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::report::{Problem, Report, Severity, number};
use crate::{Error, Result, files};
pub use layers::Layers;
use layers::{COMMAND_LINE, Choice, Choices};

#[derive(Clone, Copy)]
pub enum Emit {
    /// A script for `cmake -C`.
    CMake,
    /// The option reference, in reStructuredText.
    Reference,
}

fn shown(value: &str) -> &str {
    if value.is_empty() { "(unset)" } else { value }
}

fn list(report: &mut Report, choices: &Choices) {
    let row = |(name, choice): (&String, &Choice)| {
        let earlier =
            choice.overrode.iter().map(|old| format!(", over {} of {}", shown(&old.value), old.layer));
        let value = earlier.fold(shown(&choice.setting.value).to_owned(), |text, old| text + &old);
        vec![name.clone(), choice.setting.layer.clone(), value]
    };
    // The value comes last, since it may be long.
    let header = ["Option", "Set by", "Value"].map(str::to_owned).to_vec();
    report.table([header].into_iter().chain(choices.iter().map(row)).collect());
    report.put("options", choices);
}

fn compare(report: &mut Report, sides: [(String, Choices); 2]) {
    let names: BTreeSet<&String> = sides.iter().flat_map(|(_, choices)| choices.keys()).collect();
    let settings =
        |name: &String| sides.each_ref().map(|(_, choices)| choices.get(name).map(|choice| &choice.setting));
    let differs = |name: &&String| matches!(settings(name).map(|it| it.map(|it| &it.value)), [one, other] if one != other);
    let differing: Vec<&String> = names.iter().copied().filter(differs).collect();
    let row = |name: &&String| {
        let cells = settings(name).map(|it| {
            it.map_or("(no such option)".to_owned(), |it| format!("{} ({})", shown(&it.value), it.layer))
        });
        [&[(*name).clone()], &cells[..]].concat()
    };
    if !differing.is_empty() {
        let header = vec!["Option".to_owned(), sides[0].0.clone(), sides[1].0.clone()];
        report.table([header].into_iter().chain(differing.iter().map(row)).collect());
    }
    report.sections.push(format!(
        "They differ in {} of {}.\n",
        differing.len(),
        number(names.len(), "option")
    ));
    report.put(
        "differences",
        differing.iter().map(|name| (name, json!(settings(name)))).collect::<BTreeMap<_, _>>(),
    );
}

fn cmake(choices: &Choices) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", re!(r#"[\\"$]"#).replace_all(text, r"\$0").replace('\n', r"\n"));
    let line = |(name, choice): (&String, &Choice)| {
        let kind = if ["ON", "OFF"].contains(&choice.setting.value.as_str()) { "BOOL" } else { "STRING" };
        let name = if re!(r"^\w+$").is_match(name) { name.clone() } else { quoted(name) };
        format!(
            "set({name} {} CACHE {kind} {})\n",
            quoted(&choice.setting.value),
            quoted(&choice.doc.replace('\n', " "))
        )
    };
    choices.iter().map(line).collect()
}

fn reference(choices: &Choices) -> String {
    let mut groups = BTreeMap::<&String, String>::new();
    for (name, Choice { group, doc, .. }) in choices {
        *groups.entry(group).or_default() += &format!("    - ``{name}``: {}\n", doc.replace('\n', " "));
    }
    let title =
        "Configure Options\n=================\n\nTo set one, give CMake ``-DNAME=VALUE``.\n\n".to_owned();
    groups.iter().fold(title, |text, (group, options)| format!("{text}* **\"{group}\" options**\n{options}"))
}

/// Lists the values for one target, or compares two. What is emitted comes beside the report, unless that has errors.
pub fn libc_config(
    layers: &Layers,
    targets: &[String],
    emit: Option<Emit>,
    output: Option<&Path>,
) -> Result<(Report, Option<String>)> {
    let mut report = Report::default();
    let choices = layers.resolve(targets.first().map(String::as_str), &mut report.problems)?;
    match (targets, emit) {
        ([] | [_], None) => list(&mut report, &choices),
        ([] | [_], Some(_)) if report.has_errors() => {}
        ([] | [_], Some(emit)) => {
            let text = match emit {
                Emit::CMake => cmake(&choices),
                Emit::Reference => reference(&choices),
            };
            let Some(path) = output else { return Ok((report, Some(text))) };
            files::write(path, text.as_bytes())?;
            report.sections.push(format!("Wrote {}.\n", path.display()));
        }
        ([one, other], None) => {
            let theirs = layers.resolve(Some(other), &mut report.problems)?;
            report.drop_repeats();
            compare(&mut report, [(one.clone(), choices), (other.clone(), theirs)]);
        }
        _ => return Err(Error::Other("give one --target, or two to compare them without --emit".to_owned())),
    }
    Ok((report, None))
}

/// Options need not have libc's prefix, so the lines around one that has are taken too.
fn read_log(path: &Path, problems: &mut Vec<Problem>) -> Result<Choices> {
    let text = re!(r"\x1b\[[\d;]*[a-zA-Z]").replace_all(&files::read_text(path)?, "").into_owned();
    let declaration = re!(r"(?:^|\s)-- ([A-Z][A-Z\d_]*):(?: (.*?))??( \(from command line\))?\s*$");
    let (lines, mut choices): (Vec<&str>, _) = (text.lines().collect(), Choices::new());
    let (mut configures, mut suffix) = (0, String::new());
    for run in lines.chunk_by(|one, other| declaration.is_match(one) && declaration.is_match(other)) {
        let declared: Vec<_> = run.iter().filter_map(|line| declaration.captures(line)).collect();
        if declared.iter().any(|found| found[1].starts_with("LIBC_CONF_")) {
            // A build with several runtime targets configures libc for each.
            configures += usize::from(
                configures == 0
                    || declared.iter().any(|it| choices.contains_key(&format!("{}{suffix}", &it[1]))),
            );
            suffix = if configures > 1 { format!(" (configure {configures})") } else { String::new() };
            for found in declared {
                let layer = if found.get(3).is_some() { COMMAND_LINE } else { "config.json" };
                choices.insert(
                    format!("{}{suffix}", &found[1]),
                    Choice::new(found.get(2).map_or("", |it| it.as_str()), layer),
                );
            }
        } else if let Some(found) = re!(r"-- Overriding - (\w+): (.*?) ?\(Previous value:").captures(run[0]) {
            let mut flag = |rule, headline: String, remedy: &str| {
                problems.push(Problem::new(Severity::Error, rule, path, headline, remedy))
            };
            if &found[2] == "value-NOTFOUND" {
                flag(
                    "missing-value",
                    format!("`{}` has no value", &found[1]),
                    "Give it one in the file that overrides it.",
                );
            }
            match choices.get_mut(&format!("{}{suffix}", &found[1])) {
                Some(choice) => choice.set(&found[2], "an override"),
                None => flag(
                    "unknown-option",
                    format!("the main file declares no `{}`", &found[1]),
                    "Correct the name in the file that overrides it.",
                ),
            }
        }
    }
    if choices.is_empty() {
        Err(Error::file(path, "it has none of the lines in which CMake lists libc's options"))
    } else {
        Ok(choices)
    }
}

/// Lists the values in one configure log, or compares two.
pub fn libc_logs(paths: &[PathBuf]) -> Result<Report> {
    let mut report = Report::default();
    let mut read =
        |path: &PathBuf| Ok::<_, Error>((path.display().to_string(), read_log(path, &mut report.problems)?));
    match paths {
        [one] => read(one).map(|(_, choices)| list(&mut report, &choices))?,
        [one, other] => {
            let sides = [read(one)?, read(other)?];
            compare(&mut report, sides);
        }
        _ => return Err(Error::Other("give one --log, or two to compare them".to_owned())),
    }
    Ok(report)
}
