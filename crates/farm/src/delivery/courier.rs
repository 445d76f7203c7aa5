//! Empties the outbox, waiting out short outages and rate limits and leaving long ones for later.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use whobroke_forge::{Flavour, Forge, Mailer, SendError};
use whobroke_store::Pending;

use super::notice::{FORGE, Notice};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::state::State;

/// How long one command waits for a rate limit to pass.
const PATIENCE: Duration = Duration::from_secs(90);
/// The waits, in seconds, before each further try after a 5xx or a lost reply.
const BACKOFF: [u64; 3] = [1, 2, 4];
/// A notice that is refused this often is left for `whobroke deliver`.
const REFUSALS: u32 = 5;
/// GitHub allows 500 writes an hour. This counts notices, so it leaves some room for retries.
const HOURLY_WRITES: u32 = 450;

pub(crate) struct Courier<'a> {
    pub config: &'a Config,
    pub forge: Option<Forge>,
    pub mailer: Option<Mailer>,
    pub tell: &'a dyn Fn(Event),
}

impl<'a> Courier<'a> {
    /// Reads the secrets, so that a missing one is known before any build is spent.
    pub fn new(config: &'a Config, tell: &'a dyn Fn(Event)) -> Result<Self> {
        let forge = config.forge.as_ref().map(|forge| config.document.forge(forge)).transpose()?;
        let mailer = config.mail.as_ref().map(|mail| config.document.mailer(mail)).transpose()?;
        Ok(Self { config, forge, mailer, tell })
    }

    /// Returns how many notices are left. With `all`, those that were often refused get another try.
    pub async fn deliver(&self, state: &State, all: bool) -> Result<usize> {
        let deadline = Instant::now() + PATIENCE;
        let (mut down, mut left) = (HashSet::new(), 0);
        for pending in state.store.pending(if all { u32::MAX } else { REFUSALS }).await? {
            let configured =
                if pending.channel == FORGE { self.forge.is_some() } else { self.mailer.is_some() };
            if !configured || down.contains(&pending.channel) {
                left += 1;
                continue;
            }
            let notice: Notice =
                serde_json::from_str(&pending.body).map_err(|error| Error::Store(error.into()))?;
            let Err(error) = self.persist(state, &pending, &notice, deadline).await? else {
                state.store.delivered(&pending).await?;
                continue;
            };
            left += 1;
            (self.tell)(Event::Note(&format!(
                "could not send {}: {error}; `whobroke deliver` tries again",
                notice.describe()
            )));
            match error {
                SendError::Refused { message, .. } => state.store.refused(&pending, &message).await?,
                _ => drop(down.insert(pending.channel.clone())),
            }
        }
        Ok(left)
    }

    async fn persist(
        &self,
        state: &State,
        pending: &Pending,
        notice: &Notice,
        deadline: Instant,
    ) -> Result<std::result::Result<(), SendError>> {
        let (store, channel) = (&state.store, &pending.channel);
        let is_github =
            channel == FORGE && self.config.forge.as_ref().is_some_and(|forge| forge.kind == Flavour::GitHub);
        if is_github && store.delivered_lately(channel, 3600).await? >= HOURLY_WRITES {
            return Ok(Err(SendError::Wait(3600)));
        }
        let (mut backoff, mut limited) = (BACKOFF.into_iter(), 0);
        loop {
            let pause = store.paused(channel).await?;
            if Instant::now() + Duration::from_secs(pause) > deadline && pause > 0 {
                return Ok(Err(SendError::Wait(pause as u32)));
            }
            tokio::time::sleep(Duration::from_secs(pause)).await;
            match (self.send(state, notice).await?, backoff.len()) {
                (Err(SendError::Wait(seconds)), _) => {
                    // GitHub asks for ever longer waits while a secondary limit keeps striking.
                    store.pause(channel, seconds << limited.min(6)).await?;
                    limited += 1;
                }
                (Err(SendError::Passing(_)), 1..) => {
                    tokio::time::sleep(Duration::from_secs(backoff.next().unwrap_or(0))).await
                }
                (result, _) => return Ok(result),
            }
        }
    }
}
