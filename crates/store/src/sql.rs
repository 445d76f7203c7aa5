//! One way to run a statement on either database.
//!
//! Statements are written in the SQL that both accept. Every number is a 64-bit integer, and a stored
//! flag is 0 or 1. `+ 0` or `|| ''` after a column keeps the planner off that column's indexes.

use std::borrow::Cow;

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Arguments, AssertSqlSafe, FromRow, PgPool, Postgres, Row, Sqlite, SqlitePool};
use whobroke_model::CommitId;

use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

pub(crate) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

impl Transaction {
    pub fn commit(self) -> Pending<'static, ()> {
        Box::pin(async {
            match self {
                Self::Sqlite(transaction) => Ok(transaction.commit().await?),
                Self::Postgres(transaction) => Ok(transaction.commit().await?),
            }
        })
    }
}

/// Where a statement runs.
pub(crate) enum On<'a> {
    Pool(&'a Pool),
    Transaction(&'a mut Transaction),
}

impl<'a> From<&'a mut Transaction> for On<'a> {
    fn from(transaction: &'a mut Transaction) -> Self {
        Self::Transaction(transaction)
    }
}

/// A null has a type too, because PostgreSQL remembers the types of a prepared statement.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Blob(Option<Vec<u8>>),
}

macro_rules! values {
    ($($kind:ident($from:ty) = $convert:expr;)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$from>> for Value {
            fn from(value: Option<$from>) -> Self {
                Self::$kind(value.map($convert))
            }
        }
    )*};
}

values! {
    Integer(i64) = |number| number;
    Integer(u32) = i64::from;
    Integer(u64) = u64::cast_signed;
    Integer(bool) = i64::from;
    // PostgreSQL's text cannot hold a NUL.
    Text(&str) = |text| text.replace('\0', "\u{fffd}");
    Text(&String) = |text| text.replace('\0', "\u{fffd}");
    Text(&CommitId) = |commit| commit.0.clone();
    Blob(Vec<u8>) = |bytes| bytes;
}

pub(crate) trait Record:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Record for T {}

pub(crate) struct Sql {
    /// Built only from our own constants; whatever users wrote is among the values.
    pub text: Cow<'static, str>,
    pub values: Vec<Value>,
}

/// A statement, and the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::sql::Sql { text: $text.into(), values: vec![$($crate::sql::Value::from($value)),*] }
    };
}
pub(crate) use sql;

/// Evaluates `$body` with the query and the executor of whichever database it is.
macro_rules! either {
    ($sql:expr, $on:expr, |$query:ident, $executor:ident| $body:expr) => {
        match $on {
            On::Pool(Pool::Sqlite($executor)) => either!(@ Sqlite, $sql, $query, $body),
            On::Pool(Pool::Postgres($executor)) => either!(@ Postgres, $sql, $query, $body),
            On::Transaction(Transaction::Sqlite(transaction)) => {
                let $executor = &mut **transaction;
                either!(@ Sqlite, $sql, $query, $body)
            }
            On::Transaction(Transaction::Postgres(transaction)) => {
                let $executor = &mut **transaction;
                either!(@ Postgres, $sql, $query, $body)
            }
        }
    };
    (@ $database:ty, $sql:expr, $query:ident, $body:expr) => {{
        let mut arguments = <$database as sqlx::Database>::Arguments::default();
        for value in $sql.values {
            let added = match value {
                Value::Integer(number) => arguments.add(number),
                Value::Text(text) => arguments.add(text),
                Value::Blob(bytes) => arguments.add(bytes),
            };
            added.map_err(|error| Error::Database(error.to_string()))?;
        }
        let $query = sqlx::query_with::<$database, _>(AssertSqlSafe($sql.text), arguments);
        $body
    }};
}

enum Rows {
    Sqlite(Vec<SqliteRow>),
    Postgres(Vec<PgRow>),
}

impl From<Vec<SqliteRow>> for Rows {
    fn from(rows: Vec<SqliteRow>) -> Self {
        Self::Sqlite(rows)
    }
}

impl From<Vec<PgRow>> for Rows {
    fn from(rows: Vec<PgRow>) -> Self {
        Self::Postgres(rows)
    }
}

/// Boxed, so that the drivers are compiled once and not into each caller.
pub(crate) type Pending<'a, T> = futures_util::future::BoxFuture<'a, Result<T>>;

impl Sql {
    fn execute(self, on: On<'_>) -> Pending<'_, u64> {
        Box::pin(async move {
            Ok(either!(self, on, |query, executor| query.execute(executor).await?.rows_affected()))
        })
    }

    fn fetch(self, on: On<'_>) -> Pending<'_, Rows> {
        Box::pin(
            async move { Ok(either!(self, on, |query, executor| query.fetch_all(executor).await?.into())) },
        )
    }

    /// Returns how many rows it changed.
    pub fn run<'a>(self, on: impl Into<On<'a>>) -> Pending<'a, u64> {
        self.execute(on.into())
    }

    pub async fn rows<'a, T: Record>(self, on: impl Into<On<'a>>) -> Result<Vec<T>> {
        Ok(match self.fetch(on.into()).await? {
            Rows::Sqlite(rows) => rows.iter().map(T::from_row).collect::<sqlx::Result<_>>()?,
            Rows::Postgres(rows) => rows.iter().map(T::from_row).collect::<sqlx::Result<_>>()?,
        })
    }

    pub async fn row<'a, T: Record>(self, on: impl Into<On<'a>>) -> Result<Option<T>> {
        Ok(self.rows(on).await?.pop())
    }

    pub async fn column<'a, T>(self, on: impl Into<On<'a>>) -> Result<Vec<T>>
    where
        (T,): Record,
    {
        Ok(self.rows::<(T,)>(on).await?.into_iter().map(|(value,)| value).collect())
    }

    pub async fn value<'a, T>(self, on: impl Into<On<'a>>) -> Result<Option<T>>
    where
        (T,): Record,
    {
        Ok(self.column(on).await?.pop())
    }

    /// Runs a statement that always gives a number.
    pub async fn number<'a>(self, on: impl Into<On<'a>>) -> Result<i64> {
        Ok(self.value(on).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Returns rows whose columns have the types of `like`.
    pub async fn table<'a>(self, on: impl Into<On<'a>>, like: &[Value]) -> Result<Vec<Vec<Value>>> {
        macro_rules! read {
            ($rows:expr) => {{
                let cell = |row, place: usize| match like[place] {
                    Value::Integer(_) => Row::try_get(row, place).map(Value::Integer),
                    Value::Text(_) => Row::try_get(row, place).map(Value::Text),
                    Value::Blob(_) => Row::try_get(row, place).map(Value::Blob),
                };
                let row = |row| (0..like.len()).map(|place| cell(row, place)).collect();
                $rows.iter().map(row).collect::<sqlx::Result<_>>()?
            }};
        }
        Ok(match self.fetch(on.into()).await? {
            Rows::Sqlite(rows) => read!(rows),
            Rows::Postgres(rows) => read!(rows),
        })
    }
}
