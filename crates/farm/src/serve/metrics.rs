//! The server's figures, in Prometheus's text format. Every label is a word of our own.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use whobroke_model::Outcome;

use super::{Farm, lock};
use crate::error::Result;

#[derive(Default)]
pub(super) struct Metrics {
    builds: Mutex<BTreeMap<&'static str, u64>>,
    verdicts: Mutex<BTreeMap<&'static str, u64>>,
    log_bytes: AtomicU64,
    denied: AtomicU64,
    poll_failures: AtomicU64,
    last_poll: AtomicU64,
    config_refused: AtomicU64,
}

impl Metrics {
    pub fn built(&self, result: Outcome) {
        *lock(&self.builds).entry(result.as_str()).or_default() += 1;
    }

    pub fn judged(&self, verdict: &'static str) {
        *lock(&self.verdicts).entry(verdict).or_default() += 1;
    }

    pub fn logged(&self, bytes: usize) {
        self.log_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn denied(&self) {
        self.denied.fetch_add(1, Relaxed);
    }

    pub fn polled(&self, has_worked: bool) {
        if has_worked {
            self.last_poll.store(whobroke_store::now().unsigned_abs(), Relaxed);
        } else {
            self.poll_failures.fetch_add(1, Relaxed);
        }
    }

    pub fn reloaded(&self, has_worked: bool) {
        self.config_refused.store((!has_worked).into(), Relaxed);
    }
}

impl Farm {
    pub async fn metrics(&self) -> Result<String> {
        let (lengths, outbox) = (self.reader.queue_lengths().await?, self.reader.outbox_length().await?);
        let (workers, running) = lock(&self.seats)
            .values()
            .fold((0, 0), |(workers, builds), seat| (workers + 1, builds + seat.builds() as u64));
        let labelled =
            |label: &str, keys: &[&str], count: &dyn Fn(&str) -> Option<u64>| -> Vec<(String, u64)> {
                keys.iter().map(|key| (format!("{{{label}=\"{key}\"}}"), count(key).unwrap_or(0))).collect()
            };
        let (own, plain) = (&self.metrics, |value: u64| vec![(String::new(), value)]);
        let in_state = |state: &str| {
            lengths.iter().find(|(known, _)| known == state).map(|(_, count)| count.unsigned_abs())
        };
        let kinds = ["introduced", "already_broken", "flaky", "infrastructure", "undecided"];
        let families = [
            (
                "builds_total",
                "Builds that ended on this server.",
                labelled("result", &Outcome::ALL.map(Outcome::as_str), &|key| {
                    lock(&own.builds).get(key).copied()
                }),
            ),
            (
                "verdicts_total",
                "Verdicts that this server reached.",
                labelled("kind", &kinds, &|key| lock(&own.verdicts).get(key).copied()),
            ),
            ("log_bytes_total", "Output that this server took in.", plain(own.log_bytes.load(Relaxed))),
            ("logins_denied_total", "Wrong passwords and tokens.", plain(own.denied.load(Relaxed))),
            (
                "poll_failures_total",
                "Polls of git or the forge that failed.",
                plain(own.poll_failures.load(Relaxed)),
            ),
            ("last_poll_timestamp_seconds", "When a poll last worked.", plain(own.last_poll.load(Relaxed))),
            ("config_refused", "1 if the last reload was refused.", plain(own.config_refused.load(Relaxed))),
            ("workers_connected", "Workers connected to this server.", plain(workers)),
            ("builds_running", "Builds running through this server.", plain(running)),
            (
                "requests",
                "Unfinished requests of the whole farm.",
                labelled("state", &["waiting", "queued", "building", "judging"], &in_state),
            ),
            ("outbox_pending", "Notices of the whole farm that are not delivered.", plain(outbox)),
        ];
        let mut text = String::new();
        for (name, help, samples) in families {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(text, "# HELP whobroke_{name} {help}\n# TYPE whobroke_{name} {kind}").ok();
            samples.iter().for_each(|(labels, value)| text += &format!("whobroke_{name}{labels} {value}\n"));
        }
        Ok(text)
    }
}
