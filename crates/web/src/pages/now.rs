//! What is broken now, by cause.

use std::collections::{BTreeSet, HashMap, HashSet};

use axum::Extension;
use maud::{Markup, html};
use whobroke_model::{CommitId, Judgement, Outcome, Verdict};
use whobroke_store::{BuildId, Builds, Changes, Progress, RequestState, Sighting};

use super::frame::Refresh;
use super::mark::{self, FAILED, INVESTIGATING, Mark, PASSED, QUEUED, UNDECIDED};
use super::parts::{ago, answer, build_link, count, failed_builds, named, still_shows};
use super::{Reply, Visit, Visiting, failure, to};
use crate::problem::Result;

/// How many causes are shown, and of each how many failures and builders.
const CAUSES: usize = 25;
const FAILURES: usize = 3;
const BUILDERS: usize = 12;
/// How many of a step's failures are sorted into causes.
const SORTED: u32 = 50;

/// A commit with open breakages.
#[derive(Default)]
struct Culprit<'a> {
    /// One for each signature, oldest first.
    breakages: Vec<i64>,
    builders: BTreeSet<&'a str>,
    branches: BTreeSet<&'a str>,
}

/// Failures without a culprit that have the same verdict on the same builders.
struct Unblamed<'a> {
    failures: Vec<(&'a Sighting, &'a Progress)>,
    builders: BTreeSet<&'a str>,
}

impl Unblamed<'_> {
    fn verdict(&self) -> Option<&Verdict> {
        self.failures[0].0.verdict.as_ref()
    }

    fn is(&self, kind: &str) -> bool {
        self.verdict().is_some_and(|verdict| verdict.judgement.as_str() == kind)
    }
}

/// The commit that a verdict traces a failure back to.
fn traced_to(verdict: &Verdict) -> Option<&str> {
    match &verdict.judgement {
        Judgement::Introduced { culprit, .. } => Some(&culprit.id.0),
        Judgement::AlreadyBroken { since } => Some(&since.0),
        _ => None,
    }
}

/// Culprits, newest first, and the rest by weight. A failure that one builder has traced to a commit
/// counts as that commit's on the others too, unless they found it flaky or their machine at fault.
fn sort<'a>(
    open: &'a [(i64, String, String, String)],
    disputed: &HashSet<(&str, &str)>,
    sightings: &'a [Sighting],
    standing_of: &HashMap<BuildId, &'a Progress>,
) -> (Vec<Culprit<'a>>, Vec<Unblamed<'a>>) {
    let (mut culprits, mut culprit_of, mut known) =
        (HashMap::<&str, Culprit>::new(), HashMap::new(), HashSet::new());
    for (id, builder, signature, commit) in open {
        let culprit = culprits.entry(commit).or_default();
        culprit.breakages.extend(known.insert((commit, signature)).then_some(id));
        culprit.builders.insert(builder);
        culprit_of.insert(signature, commit.as_str());
    }
    let (mut by_signature, mut places) = (Vec::<Unblamed>::new(), HashMap::new());
    for sighting in sightings {
        let (standing, verdict) = (standing_of[&sighting.build], sighting.verdict.as_ref());
        let is_chance = verdict.is_some_and(|it| {
            matches!(it.judgement, Judgement::Flaky { .. } | Judgement::Infrastructure { .. })
        });
        let commit = verdict.and_then(traced_to).filter(|commit| culprits.contains_key(commit));
        let commit = commit.or(culprit_of.get(&sighting.signature).copied().filter(|_| !is_chance));
        let commit = commit.filter(|commit| !disputed.contains(&(&sighting.signature, commit)));
        if let Some(culprit) = commit.and_then(|commit| culprits.get_mut(commit)) {
            culprit.branches.insert(&standing.branch);
            culprit.builders.insert(&standing.builder);
            continue;
        }
        let place = *places.entry((&sighting.signature, is_chance)).or_insert_with(|| {
            by_signature.push(Unblamed { failures: vec![(sighting, standing)], builders: BTreeSet::new() });
            by_signature.len() - 1
        });
        by_signature[place].builders.insert(&standing.builder);
    }
    let (mut rest, mut places) = (Vec::<Unblamed>::new(), HashMap::new());
    for cause in by_signature {
        let verdict = cause.failures[0].0.verdict.as_ref();
        // Each flake has a rate of its own.
        let own = cause.is("flaky").then_some(&cause.failures[0].0.signature);
        let key = (
            verdict.map(|it| it.judgement.as_str()),
            verdict.and_then(traced_to),
            own,
            cause.builders.clone(),
        );
        let place = *places.entry(key).or_insert(rest.len());
        match rest.get_mut(place) {
            Some(same) => same.failures.extend(cause.failures),
            None => rest.push(cause),
        }
    }
    rest.sort_by_key(|cause| (mark::rank(cause.verdict()), std::cmp::Reverse(cause.builders.len())));
    let mut culprits: Vec<Culprit> = culprits.into_values().collect();
    culprits.sort_by_key(|culprit| std::cmp::Reverse(culprit.breakages[0]));
    (culprits, rest)
}

struct Cards<'a> {
    visit: &'a Visit,
    standings: &'a [Progress],
}

impl Cards<'_> {
    fn card(
        &self,
        mark: Mark,
        title: Markup,
        since: Option<i64>,
        failures: (Vec<Markup>, usize),
        builders: &BTreeSet<&str>,
    ) -> Markup {
        let (shown, all) = failures;
        let link = |builder: &str| {
            let own = self.standings.iter().filter(|it| it.builder == builder);
            match own.max_by_key(|it| it.result).and_then(|it| Some((it.build?.1, it.result?))) {
                Some((number, result)) if result.failed() => to::build(builder, number),
                _ => to::builder(builder),
            }
        };
        html! {
            article class={ "card " (mark.tone) } {
                header { h3 { (mark) " " (title) } @if let Some(since) = since { span.muted { (ago(since)) } } }
                ul.failures {
                    @for failure in &shown { li { (failure) } }
                    @if all > shown.len() { li.muted { "and " (count(all - shown.len(), "more failure")) } }
                }
                p.chips {
                    span.muted { "On " (count(builders.len(), "builder")) }
                    @for builder in builders.iter().take(BUILDERS) { " " a href=(link(builder)) { (builder) } }
                    @if builders.len() > BUILDERS { " " a href="builders" { "and " (builders.len() - BUILDERS) " more" } }
                }
            }
        }
    }

    async fn landed(&self, commit: &CommitId) -> Result<Option<i64>> {
        Ok(self
            .visit
            .store()
            .changes(Changes::Of(&commit.0), 1)
            .await?
            .pop()
            .map(|change| change.commit.time))
    }

    async fn culprit(&self, culprit: &Culprit<'_>) -> Result<Markup> {
        let (store, mut breakages) = (self.visit.store(), Vec::new());
        for &id in culprit.breakages.iter().take(FAILURES) {
            breakages.extend(store.breakage(id).await?);
        }
        let Some(first) = breakages.first() else { return Ok(html! {}) };
        let since = match self.landed(&first.landed().id).await? {
            None => store
                .build_rows(Builds::UpTo(&first.failure.builder, first.failure.build), 1)
                .await?
                .pop()
                .map(|it| it.started),
            landed => landed,
        };
        let shown = breakages
            .iter()
            .map(|it| failure::headline(&it.failure.finding, &failure::page_of(it)))
            .collect();
        let title = html! {
            (failure::judgement(&first.failure.verdict.judgement))
            @if self.standings.iter().any(|it| it.branch != first.branch) {
                @for branch in &culprit.branches { " " span.tag { (branch) } }
            }
        };
        Ok(self.card(mark::INTRODUCED, title, since, (shown, culprit.breakages.len()), &culprit.builders))
    }

    async fn unblamed(&self, cause: &Unblamed<'_>) -> Result<Markup> {
        let (store, mut shown) = (self.visit.store(), Vec::new());
        for (sighting, standing) in cause.failures.iter().take(FAILURES) {
            let link = to::failure(
                &standing.builder,
                standing.build.map_or(0, |(_, number)| number),
                &sighting.signature,
            );
            shown.extend(
                store
                    .finding(sighting.build, &sighting.signature)
                    .await?
                    .map(|it| failure::headline(&it, &link)),
            );
        }
        let (sighting, standing) = cause.failures[0];
        let (mut verdict, mut since) = (sighting.verdict.clone(), standing.started);
        if let Some(Judgement::AlreadyBroken { since: oldest }) =
            sighting.verdict.as_ref().map(|it| &it.judgement)
        {
            since = self.landed(oldest).await?.unwrap_or(since);
            let origin = store.origin(&standing.builder, &sighting.signature, oldest).await?;
            verdict = origin.map(|(_, verdict)| verdict).or(verdict);
        }
        let (mark, title) = match &verdict {
            Some(Verdict { judgement, .. }) => (Mark::of_judgement(judgement), failure::judgement(judgement)),
            None if standing.state == RequestState::Judging => {
                (INVESTIGATING, html! { "The verdict is still to come." })
            }
            None => (UNDECIDED, html! { "It could not be judged; the server’s log says why." }),
        };
        Ok(self.card(mark, title, Some(since), (shown, cause.failures.len()), &cause.builders))
    }
}

pub async fn page(Extension(visit): Visiting) -> Reply {
    let (store, standings) = (visit.store(), visit.standings().await?);
    let in_use: HashSet<&str> =
        visit.setup.builders().filter(|it| it.is_configured).map(|it| it.name).collect();
    let mut open = store.open_breakages().await?;
    open.retain(|(_, builder, ..)| in_use.contains(builder.as_str()));
    let sightings = store.sightings(&failed_builds(&standings), SORTED).await?;
    let standing_of = standings.iter().filter_map(|it| Some((it.build?.0, it))).collect();
    let disputed = store.disputed_beside_open().await?;
    let disputed =
        disputed.iter().map(|(signature, culprit)| (signature.as_str(), culprit.as_str())).collect();
    let (all, rest) = sort(&open, &disputed, &sightings, &standing_of);
    let (mut culprits, kinds) = (Vec::new(), visit.kinds(&failed_builds(&standings)).await?);
    for culprit in all {
        // Failures of the latest builds are traced to it, or else its builders must not have got that far.
        let shows =
            |breakage| still_shows(&breakage, |builder| culprit.builders.contains(builder), &standings);
        if !culprit.branches.is_empty() || store.breakage(culprit.breakages[0]).await?.is_some_and(shows) {
            culprits.push(culprit);
        }
    }
    let (chance, unblamed): (Vec<_>, Vec<_>) =
        rest.iter().partition(|it| it.is("flaky") || it.is("infrastructure"));

    let explained: HashSet<BuildId> = sightings.iter().map(|it| it.build).collect();
    let failing = || standings.iter().filter(|it| !it.result.is_some_and(Outcome::passed));
    let mute: Vec<&Progress> =
        failing().filter(|it| it.build.is_none_or(|(id, _)| !explained.contains(&id))).collect();
    let builders = standings.iter().map(|it| &it.builder).collect::<HashSet<_>>().len();
    let passing = builders - failing().map(|it| &it.builder).collect::<HashSet<_>>().len();
    let unheard = in_use.len().saturating_sub(builders);
    let queue: i64 = store.queue_lengths().await?.iter().map(|(_, length)| length).sum();
    let causes = culprits.len() + unblamed.len();
    let (mark, words) = match causes {
        0 if standings.is_empty() => (QUEUED, "Nothing has been built yet".to_owned()),
        0 if !standings.iter().all(|it| kinds.is_clear(it)) => {
            (UNDECIDED, "Nothing is known to be broken".to_owned())
        }
        0 => (PASSED, "Nothing is broken".to_owned()),
        1 => (FAILED, "1 thing is broken".to_owned()),
        many => (FAILED, format!("{many} things are broken")),
    };
    let detail = html! {
        @if standings.is_empty() {
            "Results show here as the " a href="builders" { "builders" } " finish. If none do, check the "
            a href="workers" { "workers" } " and the server’s log."
        } @else {
            a href="builders" { (passing) " of " (count(builders, "builder")) } " passed the latest build."
            @if unheard > 0 { " " (unheard) " more " @if unheard == 1 { "has" } @else { "have" } " not finished one." }
        }
        @if queue > 0 { " " a href="queue" { (count(queue as usize, "build")) } " queued or under way." }
    };

    let (cards, mut broken, mut by_chance) =
        (Cards { visit: &visit, standings: &standings }, Vec::new(), Vec::new());
    for culprit in culprits.iter().take(CAUSES) {
        broken.push(cards.culprit(culprit).await?);
    }
    for cause in unblamed.iter().take(CAUSES - broken.len()) {
        broken.push(cards.unblamed(cause).await?);
    }
    for cause in chance.iter().take(CAUSES / 2) {
        by_chance.push(cards.unblamed(cause).await?);
    }
    let list = |shown: &[Markup], all: usize| {
        html! {
            @for card in shown { (card) }
            @if all > shown.len() { p { "And " (all - shown.len()) " more; the " a href="builders" { "builders" } " have them all." } }
        }
    };
    let ended = store.ended_breakages(5).await?;
    let body = html! {
        h1.unseen { "What is broken now" }
        (answer(mark, &words, detail))
        (list(&broken, causes))
        @if !chance.is_empty() { h2 { "Failing, but no commit’s fault" } (list(&by_chance, chance.len())) }
        @if !mute.is_empty() {
            h2 { "Ended without a finding" }
            ul.plain {
                @for standing in mute {
                    li {
                        (Mark::of_progress(standing, &[])) " "
                        @match standing.build { Some((_, number)) => (build_link(&standing.builder, number)), None => (standing.builder) }
                    }
                }
            }
        }
        @if !ended.is_empty() {
            h2 { "Lately over" }
            ul.plain {
                @for breakage in &ended {
                    li { (Mark::of_status(&breakage.status)) " " (named(breakage.culprit())) ". " span.muted { (failure::ending(&breakage.status)) } }
                }
            }
        }
    };
    Ok(visit.page(
        &words,
        if queue > 0 && standings.is_empty() { Refresh::Often } else { Refresh::Slowly },
        body,
    ))
}
