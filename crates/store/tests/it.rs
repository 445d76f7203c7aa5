//! One suite, run on SQLite and on PostgreSQL. `scripts/test` installs the latter.

mod postgres;

use std::time::Duration;

use whobroke_model::*;
use whobroke_store::{Claim, *};

const LINE: Line = Line { builder: "b", recipe: "r" };

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn on_sqlite() {
                let folder = tempfile::tempdir().unwrap();
                let store = Store::open(&folder.path().join("history")).await.unwrap();
                $test(store.with_objects(Objects::directory(&folder.path().join("chunks")).unwrap())).await;
            }

            #[tokio::test]
            async fn on_postgresql() {
                let folder = tempfile::tempdir().unwrap();
                let server = postgres::Postgres::start(folder.path()).await;
                $test(Store::connect(&server.url).await.unwrap()).await;
            }
        }
    )*};
}

on_both!(
    any_lines_of_a_log_can_be_read_while_it_grows,
    the_history_knows_tests_flakes_and_breakages,
    the_list_of_flakes_says_where_it_is_cut_off,
    the_outbox_keeps_what_is_renewed_during_delivery,
    a_request_is_built_once_and_a_dead_servers_work_goes_back,
    builds_are_selected_by_buildbots_fields_and_expire,
    waits_end_by_the_stores_clock_and_leases_do_not,
    a_build_and_its_experiments_expire_only_once_judged,
    a_push_supersedes_requests_and_a_pass_releases_them,
    the_pages_read_a_watched_build,
);

fn id(text: &str) -> CommitId {
    CommitId(text.to_owned())
}

/// A build with one running step.
#[derive(Clone, Copy)]
struct Started {
    build: BuildId,
    step: StepId,
}

async fn start(store: &Store, commit: &str) -> Started {
    let new = NewBuild {
        line: LINE,
        commit: &id(commit),
        reverted: &[],
        worker: "w",
        reason: Reason::Head,
        serves: None,
    };
    let build = store.builds().start_build(&new).await.unwrap().id;
    Started { build, step: store.builds().start_step(build, "s").await.unwrap() }
}

async fn finish(
    store: &Store,
    Started { build, step }: Started,
    log: LogWriter,
    findings: &[Finding],
    tests: &TestResults,
) {
    let result = if findings.is_empty() { Outcome::Success } else { Outcome::Failure };
    let end = FinishedStep {
        test_runs: 0,
        times: None,
        step: &Step { name: "s".into(), result, ..Step::default() },
        findings,
        tests,
        trial: None,
        log,
    };
    store.builds().finish_step(step, end).await.unwrap();
    store.builds().finish_build(build, result).await.unwrap();
}

async fn drain(reader: &mut LogReader, out: &mut Vec<u8>) {
    while let Some(bytes) = reader.next().await.unwrap() {
        out.extend(bytes);
    }
}

async fn any_lines_of_a_log_can_be_read_while_it_grows(store: Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let ids = start(&store, "c").await;
    let mut log = store.logs().writer(ids.step);
    let mut whole = Vec::new();
    let mut tailed = Vec::new();
    let mut tail = store.logs().reader(ids.step, 1, None).await.unwrap();
    for round in 0..40 {
        // One line is longer than two chunks.
        let (length, sparse) =
            if (20..30).contains(&round) { (250_000, u32::MAX) } else { (random.usize(..200_000), 80) };
        let piece: Vec<u8> =
            (0..length).map(|_| if random.u32(..sparse) == 0 { b'\n' } else { random.u8(11..) }).collect();
        log.push(&piece);
        log.flush().await.unwrap();
        whole.extend(piece);
        if round == 7 {
            // Another server takes over.
            log = store.logs().writer(ids.step);
            log.skip(&whole);
        }
        if random.bool() {
            drain(&mut tail, &mut tailed).await;
        }
    }
    finish(&store, ids, log, &[], &TestResults::default()).await;
    drain(&mut tail, &mut tailed).await;
    let lines: Vec<&[u8]> = whole.split_inclusive(|&byte| byte == b'\n').collect();
    assert!(tailed == whole && store.logs().count_lines(ids.step).await.unwrap() == lines.len() as u64);
    let longest = (0..lines.len()).max_by_key(|&line| lines[line].len()).unwrap();
    let firsts = [0, longest, longest + 1, lines.len() - 1, lines.len() + 5]
        .into_iter()
        .chain((0..30).map(|_| random.usize(..lines.len())));
    for (first, count) in firsts.zip([1, 2, 20_000, 0].into_iter().cycle()) {
        let mut reader = store.logs().reader(ids.step, first as u64 + 1, Some(count as u64)).await.unwrap();
        let mut read = Vec::new();
        drain(&mut reader, &mut read).await;
        assert!(
            read == lines.iter().skip(first).take(count).copied().collect::<Vec<_>>().concat(),
            "{count} lines after {first}"
        );
    }
}

fn failure(finding: &Finding, judgement: Judgement) -> Failure {
    let (builder, worker, step, link) = ("b".into(), "w".into(), "s".into(), String::new());
    let verdict = Verdict { judgement, evidence: String::new() };
    Failure {
        muted: None,
        page: None,
        builder,
        worker,
        build: 1,
        step,
        step_number: 1,
        projects: vec![],
        link,
        finding: finding.clone(),
        verdict,
    }
}

async fn the_list_of_flakes_says_where_it_is_cut_off(store: Store) {
    for (commit, count, is_cut_off) in [("a", 1, false), ("b", 4999, false), ("c", 1, true)] {
        let build = start(&store, commit).await.build;
        let mut failures = Vec::new();
        for number in 0..count {
            let signature = Signature::of(&[&number.to_string()]);
            let finding = Finding::new(Kind::Test, "lit", "it failed".into(), signature);
            failures.push(failure(&finding, Judgement::Flaky { rate: 0.5 }));
        }
        let record =
            VerdictRecord { build, failures: &failures, breakages: &[], outbox_entries: &[], request: None };
        store.verdicts().record(record).await.unwrap();
        assert_eq!(store.tests().flaky_horizon().await.unwrap().is_some(), is_cut_off);
    }
}

async fn the_history_knows_tests_flakes_and_breakages(store: Store) {
    let finding = Finding {
        test: Some("shaky".into()),
        ..Finding::new(Kind::Test, "lit", "it failed".into(), Signature::of(&["shaky"]))
    };
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(9000).collect();
    let mut builds = Vec::new();
    for (commit, fails) in [("a", false), ("b", true), ("c", false)] {
        let ids = start(&store, commit).await;
        let mut tests = TestResults { passed: [&long, "n\0l 50%"].into_iter().collect(), failed: vec![] };
        if fails {
            tests.failed.extend(["shaky".into(), "shaky".into()])
        } else {
            tests.passed.insert("shaky")
        }
        finish(&store, ids, store.logs().writer(ids.step), &[finding.clone()][..usize::from(fails)], &tests)
            .await;
        builds.push(ids.build);
    }
    assert_eq!(store.verdicts().of_build(builds[1]).await.unwrap(), None);
    let flaky = [failure(&finding, Judgement::Flaky { rate: 0.5 })];
    store
        .verdicts()
        .record(VerdictRecord {
            build: builds[1],
            failures: &flaky,
            breakages: &[],
            outbox_entries: &[],
            request: None,
        })
        .await
        .unwrap();
    assert_eq!(
        store.verdicts().of_build(builds[1]).await.unwrap().unwrap(),
        [StoredVerdict {
            muted: None,
            step: "s".to_owned(),
            finding: finding.clone(),
            verdict: flaky[0].verdict.clone()
        }]
    );
    let sightings = store.tests().flaky_sightings().await.unwrap();
    let [sighting] = &sightings[..] else { panic!("there are {} sightings", sightings.len()) };
    assert_eq!((sighting.name.as_str(), sighting.step.as_str(), sighting.build), ("shaky", "s", builds[1]));
    for (most, since, count) in [(9, 0, 3), (2, 0, 2), (9, i64::MAX, 0)] {
        assert_eq!(store.tests().step_runs("b", "s", most, since).await.unwrap().count, count);
    }
    let flakes = store.tests().flakes(None).await.unwrap();
    assert_eq!((flakes.len(), flakes[0].failed, flakes[0].runs), (1, 1, 3));
    for (name, expected) in [
        ("shaky", [true, false, true]),
        (finding.signature.as_str(), [true, false, true]),
        (&long, [true; 3]),
    ] {
        assert_eq!(
            store
                .tests()
                .runs(name, Some("b"), 9)
                .await
                .unwrap()
                .iter()
                .map(|run| run.passed)
                .collect::<Vec<_>>(),
            expected
        );
    }
    assert_eq!(store.tests().names_like("0%", 10).await.unwrap(), ["n\u{fffd}l 50%"]);
    let known: Vec<_> = store
        .verdicts()
        .known_builds(LINE, builds[1])
        .await
        .unwrap()
        .into_iter()
        .map(|build| (build.commit.0, build.green))
        .collect();
    assert_eq!(known, [("c".into(), true), ("b".into(), false), ("a".into(), true)]);

    // An investigation that starts over does not take its own experiments for history.
    let rerun = NewBuild {
        line: LINE,
        commit: &id("b"),
        reverted: &[],
        worker: "w",
        reason: Reason::Experiment,
        serves: Some(builds[1]),
    };
    let rerun = store.builds().start_build(&rerun).await.unwrap().id;
    let step = store.builds().start_step(rerun, "s").await.unwrap();
    let tests = TestResults { passed: ["shaky"].into_iter().collect(), failed: vec![] };
    finish(&store, Started { build: rerun, step }, store.logs().writer(step), &[], &tests).await;
    for (investigated, known, passes) in [(builds[1], 3, 2), (builds[2], 4, 3)] {
        assert_eq!(store.verdicts().known_builds(LINE, investigated).await.unwrap().len(), known);
        let record = store
            .tests()
            .flake_history(LINE, "s", &[&finding], Some(investigated))
            .await
            .unwrap()
            .record(&finding);
        assert_eq!((record.failed, record.passed), (1, passes));
    }

    // A green build that leaves the test out is no pass of it.
    let ids = start(&store, "d").await;
    finish(&store, ids, store.logs().writer(ids.step), &[], &TestResults::default()).await;
    let reworded = Finding { signature: Signature::of(&["other words"]), ..finding.clone() };
    let record = store.tests().flake_history(LINE, "s", &[&reworded], None).await.unwrap().record(&reworded);
    assert_eq!((record.failed, record.passed), (1, 3));

    let culprit = Commit { id: id("c"), ..Commit::default() };
    let failure = failure(&finding, Judgement::introduced(culprit, id("b"), 1.0));
    let mut breakage = Breakage {
        failure,
        status: Status::Open,
        branch: "main".into(),
        last_bad: id("c"),
        beside: vec![],
        counts: None,
        passes: 0,
        announced: true,
    };
    store.changes().link_pull(&id("c"), 7).await.unwrap();
    for (status, followed) in [(Status::Open, 1), (Status::Cleared { reason: "no".into(), by: None }, 0)] {
        breakage.status = status;
        let failures = std::slice::from_ref(&breakage.failure);
        let breakages = std::slice::from_ref(&breakage);
        store
            .verdicts()
            .record(VerdictRecord {
                build: builds[2],
                failures,
                breakages,
                outbox_entries: &[],
                request: None,
            })
            .await
            .unwrap();
        assert_eq!(store.verdicts().followed_breakages("b").await.unwrap().len(), followed);
        for found in [
            store.verdicts().breakages(None, 9).await,
            store.verdicts().breakages_of(&id("c")).await,
            store.verdicts().breakages_of_pull(7).await,
        ] {
            assert_eq!(found.unwrap(), breakages);
        }
    }
    assert_eq!(
        store.verdicts().blamed_for(&[&finding.signature]).await.unwrap()[&finding.signature],
        [id("c")]
    );
}

async fn the_outbox_keeps_what_is_renewed_during_delivery(store: Store) {
    let build = start(&store, "c").await.build;
    let outbox_entry = |key: &str, repeats| OutboxEntry {
        key: key.into(),
        channel: "forge".into(),
        body: String::new(),
        repeats,
        is_routine: false,
    };
    let outbox_entries = [outbox_entry("z% once", false), outbox_entry("again", true)];
    let intend = || {
        store.verdicts().record(VerdictRecord {
            build,
            failures: &[],
            breakages: &[],
            outbox_entries: &outbox_entries,
            request: None,
        })
    };
    let keys = async |due| {
        store
            .outbox()
            .pending("forge", due, 10)
            .await
            .unwrap()
            .into_iter()
            .map(|it| it.key)
            .collect::<Vec<_>>()
    };
    intend().await.unwrap();
    assert_eq!(keys(0).await, ["z% once", "again"]);
    let taken = store.outbox().pending("forge", 0, 10).await.unwrap();
    intend().await.unwrap();
    for pending in &taken {
        store.outbox().mark_delivered(pending).await.unwrap();
    }
    store.outbox().mark_refused(&taken[1], "no", Retry::OnRequest).await.unwrap();
    assert_eq!(keys(0).await, ["again"]);
    assert_eq!(
        [
            store.outbox().enqueued_lately("z%", 60).await.unwrap(),
            store.outbox().enqueued_lately("%", 60).await.unwrap()
        ],
        [1, 0]
    );
    assert_eq!(store.outbox().delivered_lately("forge", 60).await.unwrap(), 1);
    store.outbox().pause("forge", 100).await.unwrap();
    assert!(
        store.outbox().seconds_paused("forge").await.unwrap() > 50
            && store.outbox().seconds_paused("mail").await.unwrap() == 0
    );
}

async fn claim(store: &Store, request: &Request, worker: &str, resumable: bool) -> Option<Claimed> {
    let claim = Claim {
        request,
        worker,
        resumable,
        merge: request.tries == 0,
        plan: "",
        recipe: "r",
        reverted: &[],
        reason: Reason::Head,
        serves: None,
    };
    store.queue().claim(&claim, |_| None).await.unwrap()
}

async fn a_request_is_built_once_and_a_dead_servers_work_goes_back(store: Store) {
    let server = store.servers().join("one", 60).await.unwrap();
    server.workers().configure(&[ConfiguredBuilder { name: "b", waits: false }], &["v", "w"]).await.unwrap();
    let commits = ["a", "b"].map(|name| Commit { id: id(name), author: name.into(), ..Commit::default() });
    let change = |(commit, clean)| {
        let Commit { id, .. } = Clone::clone(commit);
        NewChange {
            inner: Vec::new(),
            commit,
            unsettles: Some(vec![id.0.clone()]),
            requests: vec![NewRequest {
                builder: "b".into(),
                branch: "main".into(),
                commit: id,
                scheduler: "commit",
                clean,
                ..NewRequest::default()
            }],
        }
    };
    let changes = commits.iter().zip([Clean::Objects, Clean::Nothing]).map(change).collect();
    let advance =
        Advance { branch: "main", pull: None, is_rewritten: false, from: None, to: &id("b"), changes };
    let (one, two) = tokio::join!(server.changes().advance(&advance), server.changes().advance(&advance));
    assert_ne!(one.unwrap(), two.unwrap());

    assert_eq!(server.changes().unsettled("main", [&id("b"), &id("a")]).await.unwrap().unwrap(), ["b"]);
    assert_eq!(server.changes().unsettled("main", [&id("b"), &id("unknown")]).await.unwrap(), None);

    let oldest = async |store: &Store| {
        store.queue().request(store.queue().candidates().await.unwrap()[0].id).await.unwrap().unwrap()
    };
    let first = oldest(&server).await;
    let (one, two) = tokio::join!(claim(&server, &first, "w", false), claim(&server, &first, "w", false));
    let Claimed { request, place } = one.xor(two).unwrap();
    assert_eq!((&request.commit, request.clean, request.number), (&id("b"), Clean::Objects, Some(1)));
    assert_eq!(server.queue().blamelist(request.id).await.unwrap(), ["a <>", "b <>"]);
    server.workers().occupy(&request, &place).await.unwrap();
    assert!(
        server.workers().attach("w", "{}").await.unwrap()
            && server.servers().take_duty("outbox").await.unwrap()
    );

    // A build that cannot be resumed is retried, in a directory that is known to be in doubt.
    let dead = server;
    let server = store.servers().join("one", 60).await.unwrap();
    assert!(matches!(dead.servers().renew(60).await, Err(Error::LeaseLost)));
    assert!(
        server.workers().attach("w", "{}").await.unwrap()
            && server.servers().take_duty("outbox").await.unwrap()
    );
    let again = claim(&server, &oldest(&server).await, "w", true).await.unwrap();
    assert_eq!((again.request.id, again.request.tries, again.place.busy), (request.id, 1, true));

    // One that can waits for its worker, and until then nothing else may use its directory.
    let server = store.servers().join("one", 60).await.unwrap();
    server
        .queue()
        .request_build(&NewRequest { builder: "b".into(), scheduler: "force", ..NewRequest::default() })
        .await
        .unwrap();
    server.queue().give_up_on_absent(60).await.unwrap();
    assert!(
        claim(&server, &oldest(&server).await, "w", true).await.is_none()
            && server.queue().adopt("v").await.unwrap().is_empty()
    );
    let adopted = server.queue().adopt("w").await.unwrap().remove(0).request;
    server
        .queue()
        .end_build(&adopted, &Ended { result: Outcome::Failure, outbox_entries: &[], releases: &[] })
        .await
        .unwrap();
    let results: Vec<_> = store
        .builds()
        .list(None, None, 9)
        .await
        .unwrap()
        .into_iter()
        .map(|stored| stored.build.result.unwrap())
        .collect();
    assert_eq!(results, [Outcome::Failure, Outcome::Retry]);

    // A judgement is one server's, and the next server finds its experiments.
    assert_eq!(
        [
            server.queue().claim_judgements().await.unwrap().len(),
            server.queue().claim_judgements().await.unwrap().len()
        ],
        [1, 0]
    );
    for (in_hand, again) in [(&[request.id][..], 0), (&[], 1)] {
        server.queue().hand_back_judgements(in_hand).await.unwrap();
        assert_eq!(server.queue().claim_judgements().await.unwrap().len(), again);
    }
    let experiment = NewRequest { builder: "b".into(), parent: Some(request.id), ..NewRequest::default() };
    let asked = server.queue().request_build(&experiment).await.unwrap();
    let server = store.servers().join("one", 60).await.unwrap();
    assert_eq!(server.queue().claim_judgements().await.unwrap().len(), 1);
    assert_eq!(server.queue().children(request.id).await.unwrap()[0].id, asked);
    assert!(server.queue().cancel(request.id).await.unwrap());
    assert_eq!(store.queue().request(asked).await.unwrap().unwrap().state, RequestState::Cancelled);
}

async fn builds_are_selected_by_buildbots_fields_and_expire(store: Store) {
    let finding = [Finding::new(Kind::Other, "r", String::new(), Signature::of(&[]))];
    for failures in [0, 1, 0] {
        let ids = start(&store, "c").await;
        let mut log = store.logs().writer(ids.step);
        log.push(b"text");
        finish(
            &store,
            ids,
            log,
            &finding[..failures],
            &TestResults { passed: ["t"].into_iter().collect(), failed: vec![] },
        )
        .await;
    }
    start(&store, "d").await;
    store.workers().configure(&[], &[]).await.unwrap();
    let numbers = async |field: &str, comparison, value: Value, order: &str| {
        let filters = vec![Filter { field: field.into(), comparison, values: vec![value] }];
        let selection = Selection {
            filters,
            order: vec![SortOrder { field: order.into(), descends: true }],
            offset: 0,
            limit: 2,
        };
        let Selected { rows, total } = store.select(View::Builds, &selection).await.unwrap();
        (rows.into_iter().map(|row| row[2].clone()).collect::<Vec<_>>(), total)
    };
    let these = |numbers: &[i64], total| (numbers.iter().map(|&number| number.into()).collect(), total);
    assert_eq!(numbers("builderid", Comparison::Equal, 1_i64.into(), "results").await, these(&[2, 1], 4));
    assert_eq!(numbers("results", Comparison::Unequal, 0_i64.into(), "number").await, these(&[4, 2], 2));
    assert_eq!(
        numbers("state_string", Comparison::Contains, "failed s".into(), "complete").await,
        these(&[2], 1)
    );
    for view in [View::Builds, View::Changes] {
        let order = view
            .fields()
            .iter()
            .map(|field| SortOrder { field: field.name.to_owned(), descends: false })
            .collect();
        store.select(view, &Selection { order, ..Selection::default() }).await.unwrap();
    }

    let folder = tempfile::tempdir().unwrap();
    let copy = Store::open(&folder.path().join("copy")).await.unwrap();
    assert_eq!(store.copy_to(&copy).await.unwrap(), 4);
    assert_eq!(
        copy.builds().list(None, None, 9).await.unwrap(),
        store.builds().list(None, None, 9).await.unwrap()
    );

    assert_eq!(
        [
            store.expire_builds(store.now() - 100).await.unwrap(),
            store.expire_logs(store.now() + 1).await.unwrap()
        ],
        [0, 3]
    );
    assert_eq!(store.expire_builds(store.now() + 1).await.unwrap(), 3);
    assert_eq!(store.builds().list(None, None, 9).await.unwrap()[0].build.number, 4);
}

async fn waits_end_by_the_stores_clock_and_leases_do_not(store: Store) {
    let clock = ManualClock::at(1000);
    let store = store.with_clock(Clock::Manual(clock.clone()));
    let server = store.servers().join("one", 60).await.unwrap();
    server.workers().configure(&[ConfiguredBuilder { name: "b", waits: false }], &["w"]).await.unwrap();
    let queue = server.queue();
    let new = NewRequest { builder: "b".into(), not_before: 1_005_000, ..NewRequest::default() };
    let id = queue.request_build(&new).await.unwrap();
    let stored = async || queue.request(id).await.unwrap().unwrap();
    assert_eq!(stored().await.created, 1000);
    assert!(queue.candidates().await.unwrap().is_empty());
    clock.advance(Duration::from_secs(5));
    assert_eq!(queue.candidates().await.unwrap().len(), 1);

    // A build waits for its absent worker until the grace is over.
    let orphan = claim(&server, &stored().await, "w", true).await.unwrap().request;
    queue.orphan(&orphan).await.unwrap();
    for state in [RequestState::Building, RequestState::Queued] {
        clock.advance(Duration::from_secs(60));
        queue.give_up_on_absent(60).await.unwrap();
        assert_eq!(stored().await.state, state);
    }

    // A judgement that is put off comes back when its time is up.
    let request = claim(&server, &stored().await, "w", true).await.unwrap().request;
    queue
        .end_build(&request, &Ended { result: Outcome::Failure, outbox_entries: &[], releases: &[] })
        .await
        .unwrap();
    queue.defer_judgement(&request, Some(30)).await.unwrap();
    assert!(queue.claim_judgements().await.unwrap().is_empty());
    clock.advance(Duration::from_secs(30));
    assert_eq!(queue.claim_judgements().await.unwrap().len(), 1);

    // An experiment that is pinned to a worker which never came goes to any worker.
    let experiment = NewRequest { parent: Some(id), pinned: Some("w".into()), ..new };
    queue.request_build(&experiment).await.unwrap();
    queue.give_up_on_absent(60).await.unwrap();
    assert_eq!(queue.candidates().await.unwrap()[0].pinned, None);

    store.sessions().open("digest", "body", 60).await.unwrap();
    assert!(store.sessions().find("digest").await.unwrap().is_some());
    clock.advance(Duration::from_secs(100 * 365 * 86_400));
    assert_eq!(store.sessions().find("digest").await.unwrap(), None);
    if store.is_shared() {
        let other = store.servers().join("two", 60).await.unwrap();
        assert_eq!(other.servers().reap().await.unwrap(), 0);
    }
}

async fn a_build_and_its_experiments_expire_only_once_judged(store: Store) {
    let store = store.with_clock(Clock::Manual(ManualClock::at(1000)));
    let queue = store.queue();
    let build = async |served: Option<&Request>| {
        let new = NewRequest {
            builder: "b".into(),
            parent: served.map(|request| request.id),
            ..NewRequest::default()
        };
        let asked = queue.request(queue.request_build(&new).await.unwrap()).await.unwrap().unwrap();
        let claim = Claim {
            request: &asked,
            worker: "w",
            resumable: false,
            merge: false,
            plan: "",
            recipe: "r",
            reverted: &[],
            reason: Reason::Head,
            serves: served.and_then(|request| request.build),
        };
        let request = queue.claim(&claim, |_| None).await.unwrap().unwrap().request;
        queue
            .end_build(&request, &Ended { result: Outcome::Failure, outbox_entries: &[], releases: &[] })
            .await
            .unwrap();
        request
    };
    let head = build(None).await;
    let experiment = build(Some(&head)).await;
    let latest = build(None).await;
    assert_eq!(store.expire_builds(1001).await.unwrap(), 0);
    for request in [&head, &latest] {
        let concluded = Some(Concluded { request, releases: &[] });
        let judged = VerdictRecord {
            build: request.build.unwrap(),
            failures: &[],
            breakages: &[],
            outbox_entries: &[],
            request: concluded,
        };
        store.verdicts().record(judged).await.unwrap();
    }
    assert_eq!(store.expire_builds(1000).await.unwrap(), 0);
    assert_eq!(store.expire_builds(1001).await.unwrap(), 2);
    assert!(queue.request(head.id).await.unwrap().is_none());
    assert!(queue.request(experiment.id).await.unwrap().is_none());
    assert!(queue.request(latest.id).await.unwrap().is_some());
}

async fn a_push_supersedes_requests_and_a_pass_releases_them(store: Store) {
    let queue = store.queue();
    let ask = async |builder: &str, branch: &str, pull, waits| {
        let new = NewRequest {
            builder: builder.into(),
            branch: branch.into(),
            scheduler: "commit",
            pull,
            waits,
            ..NewRequest::default()
        };
        queue.request(queue.request_build(&new).await.unwrap()).await.unwrap().unwrap()
    };
    let state = async |request: &Request| queue.request(request.id).await.unwrap().unwrap().state;
    let running = claim(&store, &ask("b", "main", None, false).await, "w", false).await.unwrap().request;
    let queued = ask("b", "main", None, false).await;
    let of_pull = ask("b", "pull", Some(7), false).await;
    let push =
        Advance { branch: "main", pull: None, from: None, to: &id("c"), is_rewritten: true, changes: vec![] };
    assert!(store.changes().advance(&push).await.unwrap());
    assert_eq!(state(&running).await, RequestState::Building);
    assert_eq!(state(&queued).await, RequestState::Cancelled);
    assert_eq!(state(&of_pull).await, RequestState::Queued);
    let push = Advance { branch: "pull", pull: Some(7), is_rewritten: false, ..push };
    assert!(store.changes().advance(&push).await.unwrap());
    assert_eq!(state(&of_pull).await, RequestState::Cancelled);

    let older = ask("follower", "main", None, true).await;
    let newer = ask("follower", "main", None, true).await;
    let ended = Ended { result: Outcome::Success, outbox_entries: &[], releases: &["follower".into()] };
    queue.end_build(&running, &ended).await.unwrap();
    assert_eq!(state(&older).await, RequestState::Merged);
    assert_eq!(state(&newer).await, RequestState::Queued);
    store.workers().configure(&[], &[]).await.unwrap();
    assert_eq!(state(&newer).await, RequestState::Cancelled);
}

async fn the_pages_read_a_watched_build(store: Store) {
    let store = store.servers().join("one", 60).await.unwrap();
    assert_eq!(store.servers().list().await.unwrap()[0].name, "one");
    let watched = store.watched();
    let new =
        Watched { url: "u".into(), repository: "r".into(), since: 1, build: 2, change: 3, is_retired: false };
    assert!(watched.start_watching(&new).await.unwrap());
    let status = watched.status().await.unwrap().unwrap();
    assert_eq!([status.since, status.build, status.change], [1, 2, 3]);
    let worker = StoredWorker {
        id: 0,
        name: "w".into(),
        server: Some(0),
        paused: false,
        draining: true,
        info: "{}".into(),
    };
    watched.copy_workers(&[worker]).await.unwrap();
    assert!(store.workers().list(Some("w")).await.unwrap()[0].draining);
    assert_eq!(store.workers().held_back().await.unwrap()["w"], Hold::Draining);
    let commit = Commit { id: id("c"), subject: "Subject".into(), body: "Body".into(), ..Commit::default() };
    watched.copy_changes(&[Landed { branch: "main".into(), commit }], 4).await.unwrap();
    let change = store.changes().list(Changes::Of("c"), 1).await.unwrap()[0].id;

    // The second build fails, and lists fewer steps than the first.
    let mut builds = Vec::new();
    for (number, steps, result) in [(1, 2, Outcome::Success), (2, 1, Outcome::Failure)] {
        let remote = i64::from(number);
        let new = NewRequest {
            builder: "b".into(),
            branch: "main".into(),
            commit: id("c"),
            ..NewRequest::default()
        };
        watched.copy_request(&new, remote, 5, false).await.unwrap();
        let stored = async || watched.remote_request(remote).await.unwrap().unwrap();
        let new = RemoteBuild {
            id: remote,
            number,
            worker: "w",
            started: 6,
            recipe: "r",
            reason: Reason::Head,
            serves: None,
        };
        watched.copy_build(&stored().await, "", &new).await.unwrap();
        let request = stored().await;
        let build = request.build.unwrap();
        for index in 0..steps {
            let step = store.builds().start_step(build, &format!("step {index}")).await.unwrap();
            let tests = TestResults { passed: ["t"].into_iter().collect(), failed: vec![] };
            finish(&store, Started { build, step }, store.logs().writer(step), &[], &tests).await;
        }
        watched.end_copied_build(&request, result, 7, 10).await.unwrap();
        builds.push(build);
    }
    assert_eq!(store.builds().cut_short(&builds).await.unwrap(), [builds[1]]);
    let row = store.builds().build_rows(Builds::UpTo("b", 9), 1).await.unwrap().remove(0);
    assert_eq!(row.subject.as_deref(), Some("Subject"));
    assert_eq!([row.started, row.finished.unwrap()], [6, 7]);
    let progress = store.queue().progress_of(change, change).await.unwrap().remove(1);
    assert_eq!(progress.build, Some(NumberedBuild { id: builds[1], number: 2 }));
    assert_eq!(progress.result, Some(Outcome::Failure));
    let runs = store.tests().test_runs("t", "b", None, 9).await.unwrap();
    assert!(runs[0].passed == Some(true) && !runs[0].has_build_passed && runs[1].has_build_passed);
}

#[tokio::test]
async fn a_chunk_stays_in_the_database_while_the_log_store_is_down() {
    let folder = tempfile::tempdir().unwrap();
    let chunks = folder.path().join("chunks");
    let store = Store::open(&folder.path().join("history"))
        .await
        .unwrap()
        .with_objects(Objects::directory(&chunks).unwrap());
    std::fs::remove_dir(&chunks).and_then(|()| std::fs::write(&chunks, "")).unwrap();
    let ids = start(&store, "c").await;
    let mut random = fastrand::Rng::with_seed(1);
    let text: Vec<u8> = (0..50_000).map(|_| random.u8(..)).collect();
    let mut read = Vec::new();
    let mut log = store.logs().writer(ids.step);
    log.push(&text);
    finish(&store, ids, log, &[], &TestResults::default()).await;
    store.logs().write_to(ids.step, &mut read).await.unwrap();
    assert!(read == text);
}
