//! Who is signed in to the pages. They are stored so that any server of a farm knows them.

use crate::sql::sql;
use crate::{Result, Store, now};

impl Store {
    pub async fn open_session(&self, digest: &str, body: &str, seconds: i64) -> Result<()> {
        sql!("DELETE FROM session WHERE expires < $1", now()).run(self).await?;
        sql!("INSERT INTO session (digest, body, expires) VALUES ($1, $2, $3)", digest, body, now() + seconds)
            .run(self)
            .await
            .map(drop)
    }

    pub async fn session(&self, digest: &str) -> Result<Option<String>> {
        sql!("SELECT body FROM session WHERE digest = $1 AND expires >= $2", digest, now()).value(self).await
    }

    pub async fn close_session(&self, digest: &str) -> Result<()> {
        sql!("DELETE FROM session WHERE digest = $1", digest).run(self).await.map(drop)
    }
}
