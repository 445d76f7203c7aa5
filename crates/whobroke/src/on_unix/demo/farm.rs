//! `whobroke demo --serve`: pushes the commits to a running farm a few at a time, and then shows its pages.

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use whobroke_farm::{Config, Farm, Work};

use super::repository::{Commit, HISTORY, Repository, SEQUEL};
use crate::on_unix::server::Server;

pub fn serve(path: &Path, state: &Path, address: SocketAddr) -> Result<()> {
    Server::new()?.run(async |server| {
        let listener = server.listen(address).context("give another --http")?;
        let mut repository = make_repository(path, listener.local_addr()?)?;
        let token = write_token(path)?;

        eprintln!("Making {}, and building its commits as they land:", path.display());
        let first = repository.land(&HISTORY[..1])?;
        let farm = Farm::start(Config::load(path, None, &[]).await?, state).await?;
        let history = async {
            wait_until_judged(&farm, &first).await?;
            for push in pushes() {
                for commit in push {
                    eprintln!("  {}", commit.subject);
                }
                wait_until_judged(&farm, &repository.land(push)?).await?;
            }
            let url = server.open(&farm, listener)?;
            eprintln!("\nTo sign in, give the token {token}");
            eprintln!("What you commit there is built too. Ctrl-C stops the server.\n");
            crate::output::bytes(format!("{url}/\n").as_bytes())?;
            std::future::pending().await
        };
        tokio::select! {
            served = farm.clone().run(Work::Workers(None)) => Ok(served?),
            failed = history => failed,
        }
    })
}

/// Makes the repository, with a config for a farm that serves its pages at `address`.
fn make_repository(path: &Path, address: SocketAddr) -> Result<Repository> {
    let config = include_str!("../../../demo/farm.toml").replace("ADDRESS", &address.to_string());
    let files = [
        ("whobroke.toml", config.as_str()),
        ("check.sh", include_str!("../../../demo/check.sh")),
        ("tests/threads.sh", include_str!("../../../demo/threads.sh")),
        (".gitignore", "/build\n/token\n"),
    ];
    Repository::make(path, &files).with_context(|| format!("cannot make {}", path.display()))
}

/// Writes a new token to the file that the config names, and returns it.
fn write_token(repository: &Path) -> Result<String> {
    let token = whobroke_web::new_secret();
    let mut file =
        std::fs::File::options().write(true).create_new(true).mode(0o600).open(repository.join("token"))?;
    file.write_all(token.as_bytes())?;
    Ok(token)
}

/// The commits after the first, grouped into pushes. Each culprit lands among others, so that it takes a
/// bisection to find it.
fn pushes() -> Vec<&'static [Commit]> {
    let mut pushes = Vec::new();
    pushes.extend(HISTORY[1..4].chunks(1));
    pushes.push(&HISTORY[4..]);
    pushes.extend(SEQUEL[..4].chunks(1));
    pushes.push(&SEQUEL[4..9]);
    pushes.extend(SEQUEL[9..].chunks(1));
    pushes
}

/// Waits until the commit is built and judged.
async fn wait_until_judged(farm: &Farm, head: &str) -> Result<()> {
    farm.poll();
    while farm.reader.changes().tips().await?.get("main").is_none_or(|tip| tip.commit.0 != head)
        || farm.reader.changes().lines().await?.len() < farm.setup().builders().count()
        || !farm.reader.queue().lengths().await?.is_empty()
    {
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    Ok(())
}
