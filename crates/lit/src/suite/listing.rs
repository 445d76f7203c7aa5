//! Lists directories, several at once.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

pub fn list(path: &Path) -> Result<Listing, String> {
    let mut listing = Listing::default();
    let read = |listing: &mut Listing| {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            let name = entry.file_name().into_string().unwrap_or_else(crate::paths::text);
            if is_folder { &mut listing.folders } else { &mut listing.files }.push(name);
        }
        Ok(())
    };
    read(&mut listing).map_err(|error: std::io::Error| format!("cannot list {}: {error}", path.display()))?;
    // Later sorts find their work done.
    listing.files.sort_unstable();
    listing.folders.sort_unstable();
    Ok(listing)
}

pub fn in_parallel<T: Send>(paths: &[PathBuf], work: impl Fn(&Path) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let share = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        places.map_while(|place| Some((place, work(paths.get(place)?)))).collect::<Vec<_>>()
    };
    let helpers = if paths.len() > 1 { crate::options::cores().min(paths.len()).min(16) - 1 } else { 0 };
    let mut done = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..helpers).map(|_| scope.spawn(share)).collect();
        let own = share();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .chain(own)
            .collect::<Vec<_>>()
    });
    done.sort_by_key(|(place, _)| *place);
    done.into_iter().map(|(_, value)| value).collect()
}
