//! Runs one build: a checkout, then each step that the rules allow.

use std::collections::BTreeMap;
use std::ffi::OsString;

use whobroke_blame::{StepTrial, Trial};
use whobroke_forge::REPOSITORY_VARIABLES;
use whobroke_model::{Commit, Explanation, Outcome, Reason, Step};
use whobroke_store::{BuildId, Line, NewBuild, StepId};

use crate::config::{Builder, StepConfig, Worker};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::run::Engine;
use crate::state::wipe;
use crate::step::{self, Environment};

pub(crate) struct Order<'a> {
    pub builder: &'a Builder,
    pub commit: &'a Commit,
    pub worker: &'a str,
    pub clean: bool,
    /// The tests to which a step with a `rerun` command is limited.
    pub tests: BTreeMap<String, Vec<String>>,
    /// For an experiment, the build under investigation.
    pub serves: Option<BuildId>,
    pub purpose: &'a str,
}

pub(crate) struct Built {
    pub id: BuildId,
    pub number: u32,
    /// In the order of the builder's steps.
    pub steps: Vec<StepId>,
    pub trial: Trial,
}

impl Order<'_> {
    fn only(&self, step: &StepConfig) -> Option<&Vec<String>> {
        self.tests.get(step.name.get_ref()).filter(|_| step.rerun.is_some())
    }
}

impl Engine<'_> {
    pub async fn build(&self, order: &Order<'_>) -> Result<Built> {
        let (builder, store) = (order.builder, &self.state.store);
        let reason = match order.serves {
            None => Reason::Head,
            Some(_) if builder.step.iter().any(|step| order.only(step).is_some()) => Reason::Partial,
            Some(_) => Reason::Experiment,
        };
        let line = Line { builder: builder.name(), recipe: &builder.recipe() };
        let (id, number) = store
            .start_build(&NewBuild {
                line,
                commit: &order.commit.id,
                worker: order.worker,
                reason,
                serves: order.serves,
            })
            .await?;
        (self.tell)(Event::BuildStarted {
            builder: builder.name(),
            number,
            commit: order.commit,
            purpose: order.purpose,
        });
        let trial = Trial {
            commit: order.commit.id.clone(),
            worker: order.worker.to_owned(),
            // The head's first build is what its reruns build on, however it started.
            clean: order.clean && order.serves.is_some(),
            steps: Vec::new(),
        };
        let mut built = Built { id, number, steps: Vec::new(), trial };
        let ran = self.run_steps(order, &mut built).await;
        let result = match &ran {
            _ if self.cancel.is_cancelled() => Outcome::Cancelled,
            Ok(()) => built.trial.steps.iter().map(|step| step.result).max().unwrap_or_default(),
            Err(_) => Outcome::Exception,
        };
        store.finish_build(id, result).await?;
        (self.tell)(Event::BuildFinished(result));
        match ran {
            _ if result == Outcome::Cancelled => Err(Error::Interrupted),
            // An old commit whose submodule is gone, say, is one more that cannot be tested.
            Err(Error::Git(error)) if order.serves.is_some() => {
                (self.tell)(Event::Note(&format!("cannot check out {}: {error}", order.commit.id.short())));
                Ok(built)
            }
            other => other.map(|()| built),
        }
    }

    /// The directory in which the worker builds. It does not depend on the host's name, which
    /// changes with every container.
    pub fn checkout(&self, builder: &Builder, worker: &str, is_head: bool) -> std::path::PathBuf {
        self.state.checkout(builder.name(), self.local_worker(worker).map_or("_", |_| worker), is_head)
    }

    /// Where others can read the build's log, if the config says.
    pub fn public_link(&self, builder: &str, number: u32) -> Option<String> {
        let link =
            self.config.link.as_ref()?.replace("{builder}", builder).replace("{build}", &number.to_string());
        let url = url::Url::parse(expand(&link, &Vec::new()).to_str()?).ok()?;
        url.scheme().starts_with("http").then(|| url.into())
    }

    fn local_worker(&self, name: &str) -> Option<&Worker> {
        self.config.workers.iter().find(|worker| worker.local && worker.name.get_ref() == name)
    }

    async fn run_steps(&self, order: &Order<'_>, built: &mut Built) -> Result<()> {
        let is_head = order.commit.id == self.head.id && !(order.clean && order.serves.is_some());
        let checkout = self.checkout(order.builder, order.worker, is_head);
        if order.clean {
            wipe(&checkout)?;
        }
        self.cancel
            .run_until_cancelled(self.mirror.check_out(&checkout, &order.commit.id))
            .await
            .ok_or(Error::Interrupted)??;
        let mut background = Vec::new();
        let mut halted = false;
        for config in &order.builder.step {
            let name = config.name.get_ref();
            let id = self.state.store.start_step(built.id, name).await?;
            let only = order.only(config);
            let (step, explanation) = if self.cancel.is_cancelled() || (halted && !config.always_run) {
                (
                    Step { name: name.clone(), result: Outcome::Skipped, ..Step::default() },
                    Explanation::default(),
                )
            } else {
                (self.tell)(Event::StepStarted { name });
                let task = step::task(
                    config,
                    &checkout,
                    self.environment(order, config, built.number),
                    only.map(Vec::as_slice),
                );
                let finished = step::run(self, id, config, &task).await?;
                background.push(finished.processes);
                (finished.step, finished.explanation)
            };
            let failures = if step.result.failed() { &explanation.findings[..] } else { &[] };
            self.state.store.finish_step(id, &step, failures).await?;
            (self.tell)(Event::StepFinished(&step));
            halted |= step.result.failed() && config.halt_on_failure;
            built.steps.push(id);
            let passed_parts =
                step.steps.into_iter().filter(|part| part.result.passed()).map(|part| part.name).collect();
            built.trial.steps.push(StepTrial {
                name: step.name,
                result: step.result,
                explanation,
                passed_parts,
                only: only.cloned(),
            });
        }
        Ok(())
    }

    fn environment(&self, order: &Order, step: &StepConfig, number: u32) -> Environment {
        let flag = if order.clean { "1" } else { "" };
        let buildbot = [
            ("REVISION", order.commit.id.0.clone()),
            ("GOT_REVISION", order.commit.id.0.clone()),
            ("BRANCH", self.branch.clone()),
            ("BUILDERNAME", order.builder.name().to_owned()),
            ("BUILDNUMBER", number.to_string()),
            ("BLAMELIST", format!("{} <{}>", order.commit.author, order.commit.email)),
            ("SCHEDULER", if order.serves.is_some() { "experiment" } else { "run" }.to_owned()),
            ("CLEAN", flag.to_owned()),
            ("CLEAN_OBJ", flag.to_owned()),
            ("CLOBBER", flag.to_owned()),
        ];
        let mut environment: Environment =
            REPOSITORY_VARIABLES.iter().map(|&name| (name.to_owned(), None)).collect();
        environment.extend(self.config.secret_variables.iter().map(|name| (name.clone(), None)));
        environment.extend(buildbot.map(|(name, value)| (format!("BUILDBOT_{name}"), Some(value.into()))));
        let worker = self.local_worker(order.worker).map(|worker| &worker.env);
        for layer in worker.into_iter().chain([&order.builder.env, &step.env]) {
            let set: Environment =
                layer.iter().map(|(name, value)| (name.clone(), Some(expand(value, &environment)))).collect();
            environment.extend(set);
        }
        environment
    }
}

/// Replaces each `${NAME}` by its value so far, or by nothing.
fn expand(mut value: &str, so_far: &Environment) -> OsString {
    let mut out = OsString::new();
    while let Some((before, (name, after))) =
        value.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let own = so_far.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone());
        out.push(before);
        out.push(own.unwrap_or_else(|| std::env::var_os(name)).unwrap_or_default());
        value = after;
    }
    out.push(value);
    out
}
