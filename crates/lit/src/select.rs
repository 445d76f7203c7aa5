//! Which tests run, and in what order.

use std::collections::HashSet;

use crate::Stop;
use crate::options::{Options, Order};
use crate::suite::Test;
use crate::voice::{Voice, say};

pub fn order(tests: &mut [Test], order: Order) {
    match order {
        Order::Random => fastrand::shuffle(tests),
        Order::Lexical => tests.sort_by(|one, other| one.name.cmp(&other.name)),
        Order::Smart => tests.sort_by(|one, other| {
            let failed_first = (other.previous < 0.0).cmp(&(one.previous < 0.0));
            failed_first
                .then(other.previous.abs().total_cmp(&one.previous.abs()))
                .then_with(|| one.name.cmp(&other.name))
        }),
    }
}

/// Returns places in `tests`.
pub fn select(tests: &[Test], options: &Options, voice: &Voice) -> Result<Vec<usize>, Stop> {
    let matches = |regex: &fancy_regex::Regex, test: &Test| regex.is_match(&test.name).unwrap_or(false);
    let is_wanted = |test: &Test| {
        options.filter.as_ref().is_none_or(|regex| matches(regex, test))
            && !options.filter_out.as_ref().is_some_and(|regex| matches(regex, test))
            && (!options.filter_failed || test.previous < 0.0)
    };
    let mut places: Vec<usize> = (0..tests.len()).filter(|&place| is_wanted(&tests[place])).collect();
    if places.is_empty() {
        let advice = match options.allow_empty_runs {
            true => "Suppressing error because '--allow-empty-runs' was specified.",
            false => "Use '--allow-empty-runs' to suppress this error.",
        };
        say(&format!("error: filter did not match any tests (of {} discovered).  {advice}", tests.len()));
        return Err(Stop::Exit(if options.allow_empty_runs { 0 } else { 2 }));
    }
    // Which shard a test is in changes with the times of the last run, so a narrowed run has no shards.
    if let Some(names) = &options.only {
        let named: HashSet<&String> = names.iter().collect();
        places.retain(|&place| {
            named.contains(&tests[place].name)
                || (tests[place].json().is_some() && crate::gtest::filter(&tests[place], names).is_some())
        });
        return Ok(places);
    }
    if let (Some(shard), Some(shards)) = (options.shard, options.shards) {
        let (all, numbers) = (places.len(), (shard..=places.len()).step_by(shards));
        let shown: Vec<String> = numbers
            .clone()
            .take(3)
            .map(|number| number.to_string())
            .chain(numbers.clone().nth(3).map(|_| "...".to_owned()))
            .collect();
        places = numbers.map(|number| places[number - 1]).collect();
        voice.note(&format!(
            "Selecting shard {shard}/{shards} = size {}/{all} = tests #({shards}*k)+{shard} = [{}]",
            places.len(),
            shown.join(", ")
        ));
        if places.is_empty() {
            say("warning: shard does not contain any tests.  Consider decreasing the number of shards.");
            return Err(Stop::Exit(0));
        }
    }
    places.truncate(options.max_tests.unwrap_or(usize::MAX));
    Ok(places)
}
