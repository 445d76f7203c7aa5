//! Empties the outbox, waiting out short outages and rate limits and leaving long ones for later.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use whobroke_forge::{Flavour, Forge, Mailer, SendError};
use whobroke_store::Pending;

use super::notice::{FORGE, Notice, STATUS};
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

/// Statuses stop sooner, so that a farm's many cannot crowd out a comment.
const HOURLY_STATUSES: u32 = 400;
/// A round that is repeated anyway sends no more, so that a new comment need not wait for a backlog.
const BATCH: usize = 30;

#[derive(Clone, Copy, Default)]
pub(crate) struct Round {
    /// Whether notices that were often refused get another try.
    pub retry_refused: bool,
    /// Whether it is a server's, which comes round again.
    pub is_repeated: bool,
}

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

    /// Returns how many notices could not be sent.
    pub async fn deliver(&self, state: &State, round: Round) -> Result<usize> {
        let deadline = Instant::now() + PATIENCE;
        let (mut down, mut left) = (HashSet::new(), 0);
        let mut outbox = state.store.pending(if round.retry_refused { u32::MAX } else { REFUSALS }).await?;
        outbox.sort_by_key(|pending| pending.key.starts_with(STATUS));
        let mut sent = 0;
        for pending in outbox {
            if round.is_repeated && !round.retry_refused && sent == BATCH {
                break;
            }
            let configured =
                if pending.channel == FORGE { self.forge.is_some() } else { self.mailer.is_some() };
            if !configured || down.contains(&pending.channel) {
                left += usize::from(configured || !round.is_repeated);
                continue;
            }
            let notice: Notice =
                serde_json::from_str(&pending.body).map_err(|error| Error::Store(error.into()))?;
            let Err(error) = self.persist(state, &pending, &notice, deadline).await? else {
                state.store.delivered(&pending).await?;
                sent += 1;
                continue;
            };
            left += 1;
            let remedy = if round.is_repeated { "" } else { "; `whobroke deliver` tries again" };
            (self.tell)(Event::Note(&format!("could not send {}: {error}{remedy}", notice.describe())));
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
        let most = if pending.key.starts_with(STATUS) { HOURLY_STATUSES } else { HOURLY_WRITES };
        if is_github && store.delivered_lately(channel, 3600).await? >= most {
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
