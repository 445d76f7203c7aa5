//! A config that a server has accepted, with its secrets and indexes, and the change to a new one.

use std::collections::HashMap;
use std::sync::Arc;

use whobroke_store::Store;

use super::Farm;
use crate::config::{Builder, Config, Secrets};
use crate::error::{Error, Result};

pub struct Setup {
    pub(crate) config: Config,
    pub(super) secrets: Secrets,
    places: HashMap<String, usize>,
    /// In the config's order, which is the order of preference.
    pub(super) workers: Vec<Post>,
    posts: HashMap<String, usize>,
    builder_ids: HashMap<String, i64>,
}

/// A worker as the dispatcher sees it.
#[derive(Clone, Debug, Default)]
pub(super) struct Post {
    pub name: String,
    pub is_local: bool,
    pub max_builds: usize,
    pub forks: bool,
    pub builders: Vec<String>,
}

pub struct BuilderFacts<'a> {
    pub id: i64,
    pub name: &'a str,
    pub description: Option<&'a str>,
    pub tags: &'a [String],
    /// A builder that is not has only its history.
    pub is_configured: bool,
}

impl Setup {
    pub(super) fn new(config: Config) -> Result<Self> {
        config.check()?;
        let secrets = config.checked_secrets()?;
        let post = |worker: &crate::config::Worker| Post {
            name: worker.name.get_ref().clone(),
            is_local: worker.local,
            max_builds: worker.max_builds.get(),
            forks: worker.forks,
            builders: Vec::new(),
        };
        let mut workers: Vec<Post> = config.workers.iter().map(post).collect();
        let own = config.this_machine();
        if config.builders.iter().any(|builder| builder.workers.is_empty()) {
            workers.push(Post {
                name: own.clone(),
                is_local: true,
                max_builds: config.server.local_builds.get(),
                ..Post::default()
            });
        }
        let posts: HashMap<String, usize> = workers.iter().map(|post| post.name.clone()).zip(0..).collect();
        for builder in &config.builders {
            let named = builder.workers.iter().map(|name| name.get_ref());
            for name in named.chain(builder.workers.is_empty().then_some(&own)) {
                workers[posts[name]].builders.push(builder.name().to_owned());
            }
        }
        let places = config.builders.iter().map(|builder| builder.name().to_owned()).zip(0..).collect();
        Ok(Self { secrets, config, places, workers, posts, builder_ids: HashMap::new() })
    }

    pub(super) async fn register(&mut self, store: &Store) -> Result<()> {
        let builders: Vec<_> =
            self.config.builders.iter().map(|builder| (builder.name(), builder.after.is_some())).collect();
        let workers: Vec<_> = self.workers.iter().map(|post| post.name.as_str()).collect();
        store.configure(&builders, &workers).await?;
        self.builder_ids = store.builder_ids().await?;
        Ok(())
    }

    pub(super) fn builder(&self, name: &str) -> Option<&Builder> {
        self.places.get(name).map(|&place| &self.config.builders[place])
    }

    pub(super) fn post(&self, name: &str) -> Option<&Post> {
        self.posts.get(name).map(|&place| &self.workers[place])
    }

    /// The builders that wait for this one.
    pub(super) fn followers(&self, name: &str) -> Vec<String> {
        let follows =
            |builder: &&Builder| builder.after.as_ref().is_some_and(|after| after.get_ref() == name);
        self.config.builders.iter().filter(follows).map(|builder| builder.name().to_owned()).collect()
    }

    /// Every builder that the history knows, in no order.
    pub fn builders(&self) -> impl Iterator<Item = BuilderFacts<'_>> {
        self.builder_ids.iter().map(|(name, &id)| {
            let builder = self.builder(name);
            BuilderFacts {
                id,
                name,
                description: builder.and_then(|builder| builder.description.as_deref()),
                tags: builder.map_or(&[], |builder| &builder.tags),
                is_configured: builder.is_some(),
            }
        })
    }

    /// The builder with this name, or else with this id.
    pub fn find_builder(&self, key: &str) -> Option<(&str, i64)> {
        let by_id = || self.builder_ids.iter().find(|(_, id)| key.parse() == Ok(**id));
        self.builder_ids.get_key_value(key).or_else(by_id).map(|(name, &id)| (name.as_str(), id))
    }

    /// The ids of the worker's builders; none if the config lacks the worker.
    pub fn builders_of(&self, worker: &str) -> Vec<i64> {
        let names = self.post(worker).into_iter().flat_map(|post| &post.builders);
        names.filter_map(|name| self.builder_ids.get(name).copied()).collect()
    }

    pub fn is_public(&self) -> bool {
        self.config.server.public
    }

    pub fn webhook_secret(&self) -> Option<&str> {
        self.secrets.webhook.as_deref()
    }

    /// Where the repository is, without any login.
    pub fn repository(&self) -> String {
        let place = self.config.source.as_os_str().to_string_lossy();
        match url::Url::parse(&place) {
            Ok(mut url) if url.scheme().starts_with("http") || url.password().is_some() => {
                url.set_password(None).and(url.set_username("")).ok();
                url.into()
            }
            _ => place.into_owned(),
        }
    }

    pub fn tls(&self) -> Option<[std::path::PathBuf; 2]> {
        self.config.tls()
    }
}

impl Farm {
    /// Reads the config again. Builds and investigations that are under way keep their steps. If the
    /// new one is refused, the old one stays.
    pub async fn reload(&self) -> Result<()> {
        let _turn = self.reloading.lock().await;
        let reloaded = async {
            let old = self.setup();
            let mut new = Setup::new(old.config.reread().await?)?;
            let (was, is) = (&old.config, &new.config);
            let fixed = [
                ("project.repo", was.source == is.source),
                ("server.http", was.server.http == is.server.http),
                ("server.buildbot_workers", was.server.buildbot_workers == is.server.buildbot_workers),
                ("server.certificate", was.tls().is_some() == is.tls().is_some()),
                ("[store]", was.store == is.store),
            ];
            if let Some((key, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
                return Err(Error::Request(format!("a change to {key} needs a restart of the server")));
            }
            new.register(self.store()).await?;
            self.setup.send_replace(Arc::new(new));
            Ok(())
        };
        let reloaded = reloaded.await;
        self.metrics.reloaded(reloaded.is_ok());
        match &reloaded {
            Ok(()) => tracing::info!("reloaded the config"),
            Err(error) => tracing::error!(%error, "refused the new config, and kept the old one"),
        }
        self.wake.dispatch.notify_one();
        reloaded
    }
}
