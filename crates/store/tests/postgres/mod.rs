//! A PostgreSQL server for one test. `scripts/test` installs it.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use sqlx::Connection;

pub struct Postgres {
    pub url: String,
    server: Child,
}

impl Postgres {
    pub async fn start(folder: &std::path::Path) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("scratch-postgres");
        let child = command.arg(folder.join("postgres")).arg(port.to_string()).stderr(Stdio::null()).spawn();
        let server = child.expect("scripts/test puts scratch-postgres on PATH");
        let mut started = Self { url: format!("postgres://postgres@127.0.0.1:{port}/postgres"), server };
        while sqlx::PgConnection::connect(&started.url).await.is_err() {
            assert!(started.server.try_wait().unwrap().is_none(), "PostgreSQL ended");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        started
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        Command::new("sh").args(["-c", &format!("kill -QUIT {}", self.server.id())]).status().unwrap();
        self.server.wait().unwrap();
    }
}
