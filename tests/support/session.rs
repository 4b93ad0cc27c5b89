//! SQL with every value as text, exactly as the server prints it.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use super::wait::{PATIENCE, block_on};

/// Long enough to load a benchmark's tables.
const STATEMENT_LIMIT: Duration = Duration::from_secs(600);

type Rows = Vec<Vec<Option<String>>>;

/// Something that runs SQL. Statements given in one string share a transaction unless they say otherwise.
pub trait Sql {
    /// The rows of all statements, or the error as `SQLSTATE: message`.
    fn try_query(&self, sql: &str) -> Result<Rows, String>;

    #[track_caller]
    fn query(&self, sql: &str) -> Rows {
        match self.try_query(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql:.2000}"),
        }
    }

    #[track_caller]
    fn execute(&self, sql: &str) {
        self.query(sql);
    }

    /// The first column of every row, none of which may be null.
    #[track_caller]
    fn column(&self, sql: &str) -> Vec<String> {
        let values: Option<_> =
            self.query(sql).into_iter().map(|row| row.into_iter().next()?).collect();
        values.expect("a null in the first column")
    }

    /// The first value of the first row, or `None` if it is null or there is no row.
    #[track_caller]
    fn optional(&self, sql: &str) -> Option<String> {
        self.query(sql).into_iter().next()?.into_iter().next()?
    }

    #[track_caller]
    fn value(&self, sql: &str) -> String {
        let Some(value) = self.optional(sql) else { panic!("no value from: {sql:.2000}") };
        value
    }

    /// Whether the first value is the boolean true.
    #[track_caller]
    fn holds(&self, sql: &str) -> bool {
        self.optional(sql).is_some_and(|value| value == "t")
    }
}

/// One connection, for what must span calls: an open transaction, a lock, a setting.
pub struct Session {
    client: Client,
}

impl Session {
    /// Connects without TLS, to a URL or a `key=value` string.
    pub fn try_connect(target: &str) -> Result<Session, String> {
        let config: Config = target.parse().map_err(describe)?;
        finish(PATIENCE, async {
            let (client, connection) = config.connect(NoTls).await?;
            tokio::spawn(connection);
            Ok(Session { client })
        })
    }

    #[track_caller]
    pub fn connect(target: &str) -> Session {
        Session::try_connect(target).expect(target)
    }

    /// Feeds `data` to a `COPY ... FROM STDIN` statement and returns the number of rows.
    #[track_caller]
    pub fn copy_in(&self, sql: &str, data: impl Into<Bytes>) -> u64 {
        let copy = async {
            let mut sink = pin!(self.client.copy_in::<_, Bytes>(sql).await?);
            sink.send(data.into()).await?;
            sink.finish().await
        };
        finish(STATEMENT_LIMIT, copy).expect(sql)
    }
}

impl Sql for Session {
    fn try_query(&self, sql: &str) -> Result<Rows, String> {
        let messages = finish(STATEMENT_LIMIT, self.client.simple_query(sql))?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).map(str::to_owned)).collect())
            }
            _ => None,
        });
        Ok(rows.collect())
    }
}

fn finish<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, String> {
    block_on(limit, work)
        .ok_or_else(|| format!("no answer from PostgreSQL within {limit:?}"))?
        .map_err(describe)
}

fn describe(error: tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(reported) => format!("{}: {reported}", reported.code().code()),
        None => format!("{error:?}"),
    }
}
