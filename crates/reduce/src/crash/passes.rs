//! Takes a crash of opt from its whole pipeline to the fewest passes.

use super::case::{Case, Manner};
use super::pipeline::{self, Pass};
use super::search::Search;
use crate::error::Result;
use crate::{bisect, pass_names};

/// The case without its pipeline and its output.
fn bare(case: &Case) -> Case {
    let mut options = Vec::new();
    let mut words = case.options.iter();
    while let Some(word) = words.next() {
        if re!("^--?p(?:asses)?$").is_match(word) {
            words.next();
        } else if !re!("^--?(?:O[0-3sz]|p(?:asses)?=.*|S|disable-output)$").is_match(word) {
            options.push(word.clone());
        }
    }
    case.with_options(options)
}

fn with_pipeline(case: &Case, text: &str) -> Case {
    let text = if text.is_empty() { "no-op-module" } else { text };
    bare(case).and_options(&[&format!("-passes={text}"), "-disable-output"])
}

pub(super) fn keep_fewest(search: &mut Search) -> Result<()> {
    let mut asking = search.best.clone();
    asking.options.retain(|option| !re!("^--?disable-output$").is_match(option));
    let asking =
        asking.and_options(&["-print-pipeline-passes", "-disable-pipeline-verification", "-disable-output"]);
    let printed = asking.run(&search.workbench.runner, search.workbench.scratch(), Manner::Forked)?.text();
    let printed = printed.replace("(anonymous namespace)::", "").replace("{anonymous}::", "");
    let mut passes = pipeline::parse(printed.lines().next().unwrap_or_default());
    // opt adds this by itself.
    passes.pop_if(|last| last.name == "verify");
    // A plugin's pass is printed under the name of its class, unless the plugin has registered another.
    let plugins = pass_names::plugin_options(&search.best.options);
    for pass in passes.iter_mut().filter(|pass| !pass_names::is_option_name(pass.bare_name())) {
        pass.name = pass_names::of_class(search.workbench, search.toolchain, &plugins, &pass.name)?;
    }
    if !search.offer(with_pipeline(&search.best, &pipeline::print(&passes)))? {
        search
            .workbench
            .note("The pipeline does not crash when its passes are spelt out, so it is left whole.");
        return Ok(());
    }
    start_at_the_crash(search, &mut passes)?;
    let case = search.best.clone();
    search.drop_needless(&mut passes, |rest| with_pipeline(&case, &pipeline::print(rest)))?;

    // The passes that only prepare the input can be run once and for all.
    while let [first, rest @ ..] = &passes[..]
        && !rest.is_empty()
    {
        let option = format!("-passes={}", pipeline::print(std::slice::from_ref(first)));
        let Some(prepared) = search.output(&bare(&search.best), &[&option, "-S"])? else { break };
        let case = Case { name: "reduced.ll".to_owned(), ..search.best.with_input(prepared) };
        if !search.offer(with_pipeline(&case, &pipeline::print(rest)))? {
            break;
        }
        passes.remove(0);
    }
    if let [only] = &passes[..] {
        for spelling in only.spellings() {
            if search.offer(with_pipeline(&search.best, &spelling))? {
                break;
            }
        }
    }
    Ok(())
}

/// Mostly the pass that crashed needs only the IR that it was given, which saves the search.
fn start_at_the_crash(search: &mut Search, passes: &mut Vec<Pass>) -> Result<()> {
    let Some(running) = search.failure.pass.clone() else { return Ok(()) };
    if passes.len() < 2 {
        return Ok(());
    }
    let runner = &search.workbench.runner;
    let scratch = search.workbench.scratch();
    let counted =
        search.best.and_options(&[&bisect::limit_option(None)]).run(runner, scratch, Manner::Forked)?;
    let Some(before) = bisect::pass_runs(&counted.stderr).len().checked_sub(1) else { return Ok(()) };
    let path = search.workbench.new_directory()?.join("before.ll");
    let saving =
        search.best.and_options(&[&bisect::limit_option(Some(before)), &bisect::print_option(&path)]);
    saving.run(runner, scratch, Manner::Forked)?;
    let Ok(input) = std::fs::read(path) else { return Ok(()) };
    let case = Case { name: "reduced.ll".to_owned(), ..search.best.with_input(input) };
    for pass in passes.clone().into_iter().filter(|pass| pass.bare_name() == running.bare_name()) {
        let alone = vec![pass];
        if search.offer(with_pipeline(&case, &pipeline::print(&alone)))? {
            *passes = alone;
            break;
        }
    }
    Ok(())
}
