//! `whobroke demo --serve`: pushes the commits to a running farm a few at a time, and then shows its pages.

use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use whobroke_farm::{Config, Farm, Work};

use super::repository::{HISTORY, Repository, SEQUEL};
use crate::serve::Server;

pub fn serve(path: &Path, state: &Path, address: SocketAddr) -> Result<()> {
    Server::new()?.run(async |server| {
        let listener = server.listen(address).context("give another --http")?;
        let config = include_str!("../../demo/farm.toml").replace("ADDRESS", &listener.local_addr()?.to_string());
        let files = [
            ("whobroke.toml", config.as_str()),
            ("check.sh", include_str!("../../demo/check.sh")),
            ("tests/threads.sh", include_str!("../../demo/threads.sh")),
            (".gitignore", "/build\n/token\n"),
        ];
        let mut repository = Repository::make(path, &files).with_context(|| format!("cannot make {}", path.display()))?;
        let token = whobroke_web::new_secret();
        let mut file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path.join("token"))?;
        file.write_all(token.as_bytes())?;

        eprintln!("Making {}, and building its commits as they land:", path.display());
        let first = repository.land(&HISTORY[..1])?;
        let farm = Farm::start(Config::load(path, None, &[]).await?, state).await?;
        let history = async {
            settle(&farm, &first).await?;
            let (before, after) = (HISTORY[1..4].chunks(1), SEQUEL[..4].chunks(1));
            for push in before.chain([&HISTORY[4..]]).chain(after).chain([&SEQUEL[4..9]]).chain(SEQUEL[9..].chunks(1)) {
                push.iter().for_each(|(subject, _)| eprintln!("  {subject}"));
                settle(&farm, &repository.land(push)?).await?;
            }
            let url = server.open(&farm, listener)?;
            eprintln!("\nTo sign in, give the token {token}\nWhat you commit there is built too. Ctrl-C stops the server.\n");
            crate::output::bytes(format!("{url}/\n").as_bytes())?;
            std::future::pending().await
        };
        tokio::select! {
            served = farm.clone().run(Work::Workers(None)) => Ok(served?),
            failed = history => failed,
        }
    })
}

/// Waits until the commit is built and judged.
async fn settle(farm: &Farm, head: &str) -> Result<()> {
    farm.poll();
    while farm.reader.tips().await?.get("main").is_none_or(|(tip, _)| tip.0 != head)
        || farm.reader.lines().await?.len() < farm.setup().builders().count()
        || !farm.reader.queue_lengths().await?.is_empty()
    {
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    Ok(())
}
