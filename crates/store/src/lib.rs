//! The history of builds and the farm's queue, in SQLite or PostgreSQL. All SQL is in this crate.
//!
//! A [`Store`] is an open database, and hands out the parts that `parts` lists. Statements select, lock and
//! write. The rules that they follow are pure functions in `decisions`, and the time comes from a [`Clock`].

mod actions;
mod backup;
mod breakages;
mod bugs;
mod builds;
mod catalog;
mod changes;
mod claims;
mod clock;
mod damaged;
mod database;
mod decisions;
mod directory_uses;
mod disputes;
mod error;
mod flake_history;
mod former_signatures;
mod history;
mod ids;
mod inner_commits;
mod leases;
mod logs;
mod mutes;
mod objects;
mod outbox;
mod overview;
mod participants;
mod parts;
mod places;
mod progress;
mod queue;
mod record;
mod reductions;
mod request;
mod retention;
mod sessions;
mod sql;
mod test_history;
mod transitions;
mod verdicts;
mod watched;
mod watched_items;
mod workers;

pub use actions::Deed;
pub use breakages::{BreakageRow, CommitFailure, EndedBreakage};
pub use bugs::StoredBug;
pub use builds::{
    FinishedStep, Line, NewBuild, StepTimes, StoredBuild, StoredFinding, StoredStep, StoredTrial,
};
pub use catalog::{Comparison, Field, Filter, Selected, Selection, SortOrder, View};
pub use changes::{Advance, BuilderBranch, Change, Changes, Landed, NewChange, Tip};
pub use claims::{Candidate, Claim, Claimed, Ended};
pub use clock::{Clock, ManualClock, now};
pub use database::Store;
pub use directory_uses::{BuildTime, DirectoryUse, ExperimentLoad, NewDirectoryUse};
pub use disputes::{Dispute, Disputed, DisputedBlame, StoredDispute, Undoing};
pub use error::{Error, Result};
pub use flake_history::{FlakeHistory, FlakeRecord};
pub use former_signatures::{Former, StepToReread};
pub use ids::{BuildId, NumberedBuild, StepId};
pub use inner_commits::Carried;
pub use leases::StoredServer;
pub use logs::{LogReader, LogWriter};
pub use mutes::StoredMute;
pub use objects::{Bucket, Objects};
pub use outbox::{OutboxEntry, Pending, Retry};
pub use overview::{BuildRow, Builds};
pub use participants::{Occupant, Participant};
pub use parts::{
    BuildStore, ChangeStore, LogStore, OutboxStore, QueueStore, ServerStore, SessionStore, SheriffStore,
    TestStore, VerdictStore, WatchedStore, WorkerStore,
};
pub use places::{BranchCommit, Place};
pub use progress::Progress;
pub use reductions::{PendingReduction, REDUCTION, ReductionStep};
pub use request::{NewRequest, Request, RequestState};
pub use sql::Value;
pub use test_history::{FlakySighting, LatestFailure, PassingRun, StepRuns, TestOutcome, TestRun};
pub use verdicts::{
    BuildVerdictKind, Concluded, KnownBuild, PullBuild, Sighting, StoredVerdict, VerdictRecord, WorkerVerdict,
};
pub use watched::{RemoteBuild, RemoteBuilder, Watched};
pub use watched_items::WatchedItem;
pub use workers::{ConfiguredBuilder, Hold, StoredWorker};
