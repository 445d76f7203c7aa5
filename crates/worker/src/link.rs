//! A remote worker that has signed in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::site::Site;
use crate::{native, pb};

/// What a worker says of itself that anyone may read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Info {
    pub admin: Option<String>,
    pub host: Option<String>,
    pub access_uri: Option<String>,
    pub version: Option<String>,
}

impl Info {
    pub(crate) fn shortened(mut self) -> Self {
        for text in
            [&mut self.admin, &mut self.host, &mut self.access_uri, &mut self.version].into_iter().flatten()
        {
            text.truncate(text.floor_char_boundary(4096));
        }
        self
    }
}

#[derive(Clone, Default)]
pub struct Signals {
    /// Cancelled when the connection ends; cancelling it ends the connection.
    pub closed: CancellationToken,
    /// Cancelled when the worker asks to finish its builds and then shut down.
    pub draining: CancellationToken,
}

#[derive(Clone)]
pub enum Link {
    Stock(Arc<pb::Worker>),
    Native(Arc<native::Worker>),
}

impl Link {
    pub fn info(&self) -> &Info {
        match self {
            Self::Stock(worker) => &worker.info,
            Self::Native(worker) => &worker.hello.info,
        }
    }

    pub fn signals(&self) -> &Signals {
        match self {
            Self::Stock(worker) => &worker.broker.signals,
            Self::Native(worker) => &worker.signals,
        }
    }

    /// `build` names the build among those of all farms.
    pub fn site(&self, builder: &str, build: &str) -> Site {
        match self {
            Self::Stock(worker) => Site::Stock(Box::new(pb::Session::new(worker.clone(), builder))),
            Self::Native(worker) => Site::Native(native::Session::new(worker.clone(), builder, build)),
        }
    }

    /// Whether the worker at this end is alive, and another than the one that has signed in as `new`.
    pub async fn outlives(&self, new: &Self) -> bool {
        let answers = async {
            match (self, new) {
                (Self::Native(old), Self::Native(new)) if old.hello.instance == new.hello.instance => false,
                (Self::Native(old), _) => old.ping().await,
                (Self::Stock(old), _) => old.ping().await,
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(10), answers).await.unwrap_or(false)
    }

    /// Tells the worker's process to exit.
    pub fn shut_down(&self) {
        match self {
            Self::Stock(worker) => worker.shut_down(),
            Self::Native(worker) => worker.shut_down(),
        }
    }
}
