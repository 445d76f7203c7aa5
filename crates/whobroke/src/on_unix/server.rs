//! The process around a farm: its threads, its sockets and its signals. `serve`, `watch` and `demo` share it.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use whobroke_farm::Farm;
use whobroke_web::Web;

/// The first SIGTERM or SIGINT cancels `drain`, and the second `abort`.
pub fn on_signals(drain: CancellationToken, abort: CancellationToken) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        for (token, message) in [
            (drain, "taking no new builds, and shutting down"),
            (abort, "giving up the builds that are running"),
        ] {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("{message}");
            token.cancel();
        }
    });
    Ok(())
}

/// Each worker takes a file descriptor, and the usual limit is too low for a large farm.
fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.max(Some(limit.maximum.unwrap_or(u64::MAX).min(1 << 16)));
    setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
}

fn runtime(name: &str) -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_name(name).enable_all().build()?)
}

/// After a restart all workers come at once, so the backlog is long.
fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).and_then(|()| socket.listen(4096))
}

/// Binds the address. It tries for three seconds, as a server that was just killed may still hold it.
pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    for _ in 0..30 {
        match bind(address) {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            Ok(listener) => return Ok(listener),
            Err(_) => break,
        }
    }
    bind(address).with_context(|| format!("cannot listen on {address}"))
}

/// The threads of a server. HTTP requests have their own, so that a flood of build logs does not slow them.
pub struct Server {
    builds: Runtime,
    requests: Runtime,
}

impl Server {
    pub fn new() -> Result<Self> {
        raise_file_limit();
        Ok(Self { builds: runtime("builds")?, requests: runtime("requests")? })
    }

    pub fn run(self, work: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        let done = self.builds.block_on(async {
            // A hang-up asks for a reload, and must not end a server that is still starting.
            let _hangups = signal(SignalKind::hangup())?;
            work(&self).await
        });
        drop(self.requests);
        done
    }

    /// Binds the listener for HTTP, on the threads that answer requests.
    pub fn listen(&self, address: SocketAddr) -> Result<TcpListener> {
        let _requests = self.requests.enter();
        listen(address)
    }

    /// Starts to answer HTTP requests and signals, and returns the URL.
    pub fn open(&self, farm: &Arc<Farm>, listener: TcpListener) -> Result<String> {
        on_signals(farm.draining.clone(), farm.aborting.clone())?;
        let web = Web::new(farm.clone()).map_err(|problem| anyhow!(problem))?;
        let url = format!("{}://{}", web.scheme(), listener.local_addr()?);
        self.requests.spawn(web.serve(listener));
        let farm = farm.clone();
        let mut hangups = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                farm.reload().await.ok();
            }
        });
        Ok(url)
    }
}
