//! The state directory: the history, our copy of the repository, and the build directories.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use whobroke_forge::Source;
use whobroke_model::Signature;
use whobroke_store::{StepId, Store};

use crate::error::{Error, Result, at};

const HISTORY: &str = "history.sqlite";
/// Plain logs are only a convenience; the history has them all.
const KEPT_LOGS: usize = 50;

pub struct State {
    path: PathBuf,
    pub store: Store,
}

impl State {
    /// A directory of its own for each repository, outside the user's working tree.
    pub fn default_path(source: &Source) -> Result<PathBuf> {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = set("XDG_STATE_HOME").or_else(|| Some(set("HOME")?.join(".local/state")));
        let home = home.ok_or_else(|| Error::Request("HOME is not set, so --state is needed".to_owned()))?;
        let digest = Signature::of(&[&source.as_os_str().to_string_lossy()]);
        Ok(home.join("whobroke").join(format!("{}-{}", source.name(), &digest.as_str()[3..11])))
    }

    /// Opens a history that exists.
    pub async fn open(path: &Path) -> Result<Self> {
        if !path.join(HISTORY).exists() {
            return Err(Error::Request(format!(
                "there is no history in {}; `whobroke run` makes one",
                path.display()
            )));
        }
        Self::open_or_create(path).await
    }

    /// Opens the state for building. It is ours alone until the returned lock is dropped.
    pub(crate) async fn claim(path: &Path) -> Result<(Self, File)> {
        at(path, fs::create_dir_all(path))?;
        if at(path, path.read_dir())?.next().is_none() {
            // It may be inside a working tree, where it must not show up as a change.
            at(path, fs::write(path.join(".gitignore"), "*\n"))?;
        } else if !path.join("whobroke.lock").exists()
            && ["work", "logs", "mirror.git"].iter().any(|ours| path.join(ours).exists())
        {
            return Err(Error::Request(format!(
                "{} holds files that are not whobroke's; give --state an empty directory",
                path.display()
            )));
        }
        let lock = at(path, File::create(path.join("whobroke.lock")))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(fs::TryLockError::WouldBlock) => return Err(Error::Busy(path.to_owned())),
            Err(fs::TryLockError::Error(problem)) => return at(path, Err(problem)),
        }
        let state = Self::open_or_create(path).await?;
        state.store.cancel_unfinished().await?;
        Ok((state, lock))
    }

    async fn open_or_create(path: &Path) -> Result<Self> {
        let path = at(path, path.canonicalize())?;
        let history = path.join(HISTORY);
        let store = Store::open(&history)
            .await
            .map_err(|error| Error::Request(format!("cannot open {}: {error}", history.display())))?;
        Ok(Self { path, store })
    }

    pub(crate) fn mirror(&self) -> PathBuf {
        self.path.join("mirror.git")
    }

    /// Where reverts are made.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.path.join("work/.revert")
    }

    /// Experiments get a directory of their own, so that no head build inherits their leftovers.
    pub(crate) fn checkout(&self, builder: &str, slot: &str, is_head: bool) -> PathBuf {
        self.path.join("work").join(builder).join(slot).join(if is_head { "head" } else { "experiment" })
    }

    /// Writes a step's log to a plain file, for a report to link to, and returns its URL.
    pub(crate) async fn export_log(&self, step: StepId, name: &str) -> Result<String> {
        let folder = self.path.join("logs");
        at(&folder, fs::create_dir_all(&folder))?;
        let path = folder.join(name);
        if !path.exists() {
            let mut old: Vec<_> = at(&folder, folder.read_dir())?.flatten().collect();
            old.sort_by_key(|entry| {
                std::cmp::Reverse(entry.metadata().and_then(|facts| facts.modified()).ok())
            });
            for entry in old.iter().skip(KEPT_LOGS - 1) {
                at(&entry.path(), fs::remove_file(entry.path()))?;
            }
            self.store.read_log(step, &mut at(&path, File::create(&path))?).await?;
        }
        Ok(url::Url::from_file_path(&path).map(String::from).unwrap_or_default())
    }
}

/// Removes a build directory, which need not exist.
pub(crate) fn wipe(directory: &Path) -> Result<()> {
    match fs::remove_dir_all(directory) {
        Err(problem) if problem.kind() != std::io::ErrorKind::NotFound => at(directory, Err(problem)),
        _ => Ok(()),
    }
}
