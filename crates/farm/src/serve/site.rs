//! One build on one of the farm's workers: its directory, its checkout, its steps, and what becomes
//! of it if the worker is lost.

use std::sync::Arc;
use std::time::Instant;

use whobroke_model::{Clean, ExcerptLine, Finding, Kind, Outcome, Signature, Step};
use whobroke_store::{Claimed, Ended, Intention, Place, Request, StoredStep};
use whobroke_worker::{Checkout, Lost, Masker, Site};

use super::roster::Slot;
use super::schedule::COMMIT;
use super::{Brief, Farm, Setup, reference};
use crate::build::Build;
use crate::config::{Builder, Cleaning};
use crate::delivery::Notice;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::inquiry::CHECKOUT_RULE;

/// A request whose builds are lost this often may be what kills its workers.
const MAX_LOSSES: u32 = 10;

fn directory(kind: &str, place: &Place) -> String {
    if place.generation == 0 { kind.to_owned() } else { format!("{kind}-{}", place.generation) }
}

impl Setup {
    /// The commit status to post for a build that no investigation asked for, if any are posted.
    pub(super) fn status(
        &self,
        builder: &Builder,
        request: &Request,
        state: &str,
        description: &str,
    ) -> Option<Intention> {
        self.config
            .forge
            .as_ref()
            .filter(|forge| forge.statuses && !builder.silent && request.parent.is_none())?;
        let notice = Notice::Status {
            commit: request.commit.clone(),
            builder: request.builder.clone(),
            state: state.to_owned(),
            description: description.to_owned(),
            link: self.config.public_link(&request.builder, request.number?, true),
        };
        Some(notice.intention())
    }

    /// An error's text without secrets. git quotes URLs with their passwords.
    pub(super) fn masked(&self, error: &Error) -> String {
        let text = Masker::new(&self.secrets.masks).whole(error.to_string().into_bytes());
        String::from_utf8_lossy(&text).lines().map(whobroke_triage::safe).collect::<Vec<_>>().join("\n")
    }
}

impl Farm {
    /// Names the build to a worker, which may have worked for another farm before.
    pub(super) fn build_key(&self, request: &Request) -> String {
        format!("{}-{}", self.store().id(), request.build.map_or(0, |build| build.0))
    }

    pub(super) fn spawn_build(
        self: &Arc<Self>,
        setup: Arc<Setup>,
        slot: Slot,
        claimed: Claimed,
        is_resumed: bool,
    ) {
        let (farm, request, slot) = (self.clone(), claimed.request.clone(), Arc::new(slot));
        slot.fill(request.id);
        let (builder, number, worker) = (&request.builder, request.number, &slot.seat.name);
        tracing::info!(
            builder,
            number,
            worker,
            commit = request.commit.0,
            scheduler = request.scheduler,
            resumed = is_resumed,
            "a build has started"
        );
        // A task of its own, so that even a panic ends in a retry.
        let work = tokio::spawn({
            let (farm, setup, slot) = (farm.clone(), setup.clone(), slot.clone());
            async move { farm.aborting.run_until_cancelled(farm.build(&setup, &slot, claimed, is_resumed)).await }
        });
        tokio::spawn(async move {
            let ran = work.await.unwrap_or_else(|panic| Some(Err(Error::Request(panic.to_string()))));
            farm.end_build(&setup, &slot, &request, ran.unwrap_or(Err(Lost::Connection.into()))).await;
            drop(slot);
            farm.wake.dispatch.notify_one();
        });
    }

    async fn end_build(&self, setup: &Setup, slot: &Slot, request: &Request, ran: Result<Outcome>) {
        let (builder, number, seat) = (&request.builder, request.number, &slot.seat);
        let result = match ran {
            Ok(result) => result,
            Err(error @ (Error::Lost(Lost::Connection) | Error::Store(_))) if seat.native().is_some() => {
                tracing::warn!(builder, number, worker = seat.name, %error, "the build waits for its worker to connect again");
                self.insist("leave a build", || self.store().orphan(request)).await;
                return seat.signals.closed.cancel();
            }
            Err(error) => {
                tracing::warn!(
                    builder,
                    number,
                    worker = seat.name,
                    error = setup.masked(&error),
                    "the build is lost"
                );
                Outcome::Retry
            }
        };
        // A failure's status waits for its verdict.
        let status = setup.builder(builder).and_then(|current| match result {
            Outcome::Cancelled => setup.status(current, request, "error", "cancelled"),
            _ => setup.status(current, request, "success", "passed").filter(|_| result.passed()),
        });
        let releases =
            if result.passed() && request.parent.is_none() { setup.followers(builder) } else { Vec::new() };
        let ended = Ended { result, intentions: status.as_slice(), releases: &releases };
        self.insist("store the end of a build", || self.store().end_build(request, &ended)).await;
        seat.link.as_ref().inspect(|link| link.site(builder, &self.build_key(request)).release());
        tracing::info!(builder, number, worker = seat.name, result = result.as_str(), "a build has ended");
        self.metrics.built(result);
        self.ended.send(request.id).ok();
        self.wake.judge.notify_one();
    }

    async fn build(&self, setup: &Setup, slot: &Slot, claimed: Claimed, is_resumed: bool) -> Result<Outcome> {
        let (Claimed { request, place }, seat, store) = (claimed, &slot.seat, self.store());
        let (builder, brief) =
            (Builder::from_plan(request.plan.as_deref().unwrap_or_default())?, Brief::of(&request)?);
        let (id, number) = request.build.zip(request.number).ok_or(Lost::Connection)?;
        let earlier = if is_resumed { store.steps(id).await? } else { Vec::new() };
        let (key, checkout) = (self.build_key(&request), builder.checkout_step());
        let is_under_way = earlier.iter().any(|stored| stored.step.name != checkout);
        // Steps may count on what earlier ones left running.
        if is_resumed && !seat.native().is_some_and(|worker| worker.has(&key) || !is_under_way) {
            return Err(Lost::Build("it was restarted during the build".to_owned()).into());
        }
        let (mut site, owner) = match &seat.link {
            Some(link) => {
                (link.site(builder.name(), &key), [store.id(), builder.name(), &seat.name].join("/"))
            }
            None => {
                let root = self.state.place(&setup.config, &builder, &seat.name);
                (Site::local(&root), root.to_string_lossy().into_owned())
            }
        };
        let is_trusted = !request.fork && setup.post(&seat.name).is_some_and(|post| !post.forks);
        let secrets =
            setup.secrets.variables.get(builder.name()).filter(|_| is_trusted).cloned().unwrap_or_default();
        // A fork could learn whether a guess is right from how it is masked.
        let ours = setup
            .secrets
            .masks
            .iter()
            .filter(|_| !request.fork)
            .chain(setup.secrets.passwords.get(&seat.name));
        let masker = Masker::new(site.secrets().iter().chain(ours));
        let kind = match (request.fork, brief.is_aside, request.pull) {
            (true, ..) => "fork",
            (_, true, _) => "experiment",
            (.., Some(_)) => "pull",
            _ => "head",
        };
        let tell = |event: Event| match event {
            Event::Output { bytes, .. } => self.metrics.logged(bytes.len()),
            Event::Note(note) => {
                tracing::warn!(builder = request.builder, number, "{}", whobroke_triage::safe(note))
            }
            _ => {}
        };
        let mut build = Build {
            config: &setup.config,
            store,
            builder: &builder,
            id,
            number,
            worker: &seat.name,
            commit: &brief.commit,
            branch: &request.branch,
            scheduler: &request.scheduler,
            blamelist: if request.scheduler == COMMIT {
                store.blamelist(request.id).await?
            } else {
                Vec::new()
            },
            clean: builder.clean.at_least(request.clean),
            tests: &brief.tests,
            directory: directory(kind, &place),
            mark: crate::state::mark(&owner),
            secrets,
            masker,
            is_durable: true,
            tell: &tell,
            cancel: &slot.cancel,
        };
        let stored = earlier.iter().find(|stored| stored.step.name == checkout);
        let prepared = match stored {
            Some(stored) if stored.is_finished => stored.step.result,
            _ if is_under_way => Outcome::Success,
            _ => {
                Preparation { farm: self, setup, request: &request, kind, place, log: Vec::new() }
                    .run(&mut build, &mut site, stored, &brief)
                    .await?
            }
        };
        if prepared.passed() { Ok(build.run(&mut site, &earlier).await?.0) } else { Ok(prepared) }
    }
}

/// What happens before the builder's first step.
struct Preparation<'a> {
    farm: &'a Farm,
    setup: &'a Setup,
    request: &'a Request,
    kind: &'a str,
    place: Place,
    log: Vec<u8>,
}

impl Preparation<'_> {
    /// It shows as a step, unless it has neither a checkout nor a failure to show.
    async fn run(
        mut self,
        build: &mut Build<'_>,
        site: &mut Site,
        stored: Option<&StoredStep>,
        brief: &Brief,
    ) -> Result<Outcome> {
        let (name, started, mut id) =
            (build.builder.checkout_step(), Instant::now(), stored.map(|stored| stored.id));
        if id.is_none() && build.builder.checkout {
            id = Some(build.store.start_step(build.id, &name).await?);
        }
        let result = match self.prepare(build, site).await? {
            _ if build.cancel.is_cancelled() => Outcome::Cancelled,
            true => Outcome::Success,
            false => Outcome::Exception,
        };
        let id = match id {
            Some(id) => id,
            None if result.failed() => build.store.start_step(build.id, &name).await?,
            None => return Ok(result),
        };
        let step =
            Step { name, result, seconds: started.elapsed().as_secs_f64(), first_line: 1, ..Step::default() };
        let log = build.masker.whole(self.log);
        let lines: Vec<String> = String::from_utf8_lossy(&log).lines().map(whobroke_triage::safe).collect();
        let mut finished = build.without_a_command(id, step);
        lines.iter().for_each(|line| finished.log.push(format!("{line}\n").as_bytes()));
        finished.explanation.findings.extend(result.failed().then(|| failure(lines)));
        // An experiment without steps is one more commit that cannot be tested.
        build.finish_step(id, finished, None, result.failed() && brief.serves.is_none()).await?;
        Ok(result)
    }

    fn complain(&mut self, problem: impl std::fmt::Display) -> bool {
        self.log.extend(format!("error: {problem}\n").bytes());
        false
    }

    async fn prepare(&mut self, build: &mut Build<'_>, site: &mut Site) -> Result<bool> {
        if self.request.tries >= MAX_LOSSES {
            return Ok(self.complain(format!(
                "the worker or the server was lost in {MAX_LOSSES} builds of this commit"
            )));
        }
        if self.place.busy && !site.sweep(&build.mark).await? {
            for kind in ["head", "experiment", "pull", "fork"] {
                site.remove(&directory(kind, &self.place)).await?.ok();
            }
            self.place.generation += 1;
            build.directory = directory(self.kind, &self.place);
        }
        build.store.occupy(self.request, &self.place).await?;
        let last = self.place.branch.as_deref().filter(|_| self.kind == "head");
        build.clean = build.clean.max(match last {
            Some("") => Clean::Everything,
            Some(other) if other != build.branch && build.builder.clean == Cleaning::Auto => Clean::Objects,
            _ => Clean::Nothing,
        });
        if build.clean == Clean::Everything
            && let Err(problem) = site.remove(&build.directory).await?
        {
            return Ok(self.complain(problem));
        }
        let is_ready = !build.builder.checkout || self.check_out(build, site).await?;
        if is_ready && self.kind == "head" && self.place.branch.as_deref() != Some(build.branch) {
            self.place.branch = Some(build.branch.to_owned());
            build.store.occupy(self.request, &self.place).await?;
        }
        Ok(is_ready)
    }

    async fn check_out(&mut self, build: &Build<'_>, site: &mut Site) -> Result<bool> {
        let (commit, reference, mirror) = (&build.commit.id, reference(self.request), &self.farm.mirror);
        // A worker that takes forks never sees the login in the repository's URL.
        let url = match self.setup.post(build.worker) {
            Some(post) if !post.forks => build.config.source.as_os_str().to_string_lossy().into_owned(),
            _ => self.setup.repository(),
        };
        let mut checkout = Checkout {
            url: &url,
            commit: &commit.0,
            reference: &reference,
            directory: &build.directory,
            environment: &build.environment(site.root().is_some()),
            cancel: build.cancel,
            log: Vec::new(),
        };
        let is_there = match site.root().map(|root| root.join(&build.directory)) {
            None => checkout.fetch(site).await?,
            Some(path) => {
                let here = async {
                    mirror.require(commit, &reference).await?;
                    mirror.check_out(&path, commit).await
                };
                build
                    .cancel
                    .run_until_cancelled(here)
                    .await
                    .is_some_and(|done| done.map_err(|error| self.complain(error)).is_ok())
            }
        };
        let is_ready = is_there && (build.clean != Clean::Objects || checkout.clean(site).await?);
        self.log.extend(checkout.log);
        if is_ready {
            self.log.extend(format!("checked out {commit}\n").bytes());
        }
        Ok(is_ready)
    }
}

fn failure(log: Vec<String>) -> Finding {
    let said = log.iter().find(|text| text.starts_with("fatal:") || text.starts_with("error:"));
    let headline = format!(
        "the build could not start: {}",
        said.map_or("git failed", |text| &text[..text.floor_char_boundary(300)])
    );
    let skipped = log.len().saturating_sub(10);
    let excerpt =
        log.into_iter().zip(1..).skip(skipped).map(|(text, line)| ExcerptLine { line, text }).collect();
    Finding { excerpt, ..Finding::new(Kind::Vcs, CHECKOUT_RULE, headline, Signature::of(&[CHECKOUT_RULE])) }
}
