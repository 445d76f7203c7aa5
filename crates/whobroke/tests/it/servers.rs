//! Real servers on loopback, and requests to them.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::support::{Sandbox, wait_until};

pub struct Server(Child);

impl Server {
    /// Waits until `url` answers.
    pub fn start(sandbox: &Sandbox, mut command: Command, url: &str) -> Self {
        let mut server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until(|| {
            assert_eq!(
                server.0.try_wait().unwrap(),
                None,
                "{command:?} ended; is it installed? scripts/test needs micromamba for that"
            );
            sandbox.sh(&format!("curl -fs --noproxy '*' {url}")).code == 0
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// It is below the ports of outgoing connections, so it stays free while a server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || 10_000 + ((std::process::id() * 200 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub fn request(sandbox: &Sandbox, url: &str, token: &str, body: Option<Value>) -> Value {
    let data = body.map(|body| {
        sandbox.write("../request", body.to_string());
        "--json @../request"
    });
    let reply = sandbox.ok(&format!(
        "curl -sS --fail-with-body --noproxy '*' -H 'Authorization: Bearer {token}' {} '{url}'",
        data.unwrap_or_default()
    ));
    serde_json::from_str(&reply).unwrap_or_default()
}

/// A config with these builders, each of which runs `sh check`, after the given tables.
pub fn config(tables: &str, builders: &[&str]) -> String {
    let builder = |name: &&str| {
        format!(
            "[[builder]]\nname = '{name}'\nsilent = {}\n[[builder.step]]\nname = 's'\nrun = 'sh check'\n",
            name.starts_with("silent")
        )
    };
    format!("{tables}\n{}", builders.iter().map(builder).collect::<String>())
}
