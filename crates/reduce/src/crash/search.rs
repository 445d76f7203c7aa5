//! The smallest case so far, which only one with the same failure can replace.

use std::ops::Range;

use super::case::Case;
use super::start::Start;
use super::target::Failure;
use crate::error::Result;
use crate::toolchain::Toolchain;
use crate::workbench::Workbench;

pub(super) struct Search<'a> {
    pub workbench: &'a Workbench<'a>,
    pub toolchain: &'a Toolchain,
    pub start: &'a Start,
    pub best: Case,
    /// The failure as the best case has shown it.
    pub failure: Failure,
}

impl<'a> Search<'a> {
    pub fn new(workbench: &'a Workbench, toolchain: &'a Toolchain, start: &'a Start) -> Self {
        Self { workbench, toolchain, start, best: start.case.clone(), failure: start.failure.clone() }
    }

    /// Takes the case as the best if it has the failure, and returns whether it has.
    pub fn offer(&mut self, case: Case) -> Result<bool> {
        let ran = case.run(&self.workbench.runner, self.workbench.scratch(), self.start.target.manner)?;
        let Some(failure) = self.start.target.among(&case, &ran) else { return Ok(false) };
        self.best = case;
        self.failure = failure;
        Ok(true)
    }

    /// What the case writes with these further options, if it passes.
    pub fn output(&self, case: &Case, more: &[&str]) -> Result<Option<Vec<u8>>> {
        case.output(&self.workbench.runner, self.workbench.scratch(), more)
    }

    /// Leaves out the items, such as passes or options, that the failure does not need. `case_of` makes the case
    /// that has only the given ones.
    pub fn drop_needless<T: Clone + Sync>(
        &mut self,
        items: &mut Vec<T>,
        case_of: impl Fn(&[T]) -> Case + Sync,
    ) -> Result<()> {
        let Workbench { runner, request, .. } = self.workbench;
        let scratch = self.workbench.scratch();
        let target = &self.start.target;
        let count = items.len();
        let done =
            drop_needless(items, request.jobs, |rest| target.is_shown_by(&case_of(rest), runner, scratch));
        if items.len() < count {
            self.best = case_of(items);
        }
        done
    }
}

/// Tries to do without all the items, then without each half, and so on down to single ones.
fn drop_needless<T: Clone + Sync>(
    items: &mut Vec<T>,
    jobs: usize,
    suffices: impl Fn(&[T]) -> Result<bool> + Sync,
) -> Result<()> {
    let mut size = items.len();
    while size > 0 {
        let mut end = items.len();
        while end > 0 {
            let ends = (1..=end).rev().step_by(size).take(jobs);
            let ranges: Vec<Range<usize>> = ends.map(|end| end.saturating_sub(size)..end).collect();
            let without =
                |range: &Range<usize>| suffices(&[&items[..range.start], &items[range.end..]].concat());
            let results = whobroke_process::in_parallel(&ranges, jobs, without);
            for (range, is_needless) in ranges.into_iter().zip(results) {
                end = range.start;
                if is_needless? {
                    items.drain(range);
                    break;
                }
            }
        }
        size = if size == 1 { 0 } else { size.min(items.len()).div_ceil(2) };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn just_the_needed_items_are_left(needs in proptest::collection::vec(proptest::bool::weighted(0.2), 0..40), jobs in 1usize..4) {
            let mut items: Vec<usize> = (0..needs.len()).collect();
            let needed: Vec<usize> = items.iter().copied().filter(|&item| needs[item]).collect();
            drop_needless(&mut items, jobs, |rest| Ok(needed.iter().all(|item| rest.contains(item)))).unwrap();
            prop_assert_eq!(items, needed);
        }
    }
}
