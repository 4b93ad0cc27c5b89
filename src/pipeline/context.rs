//! Who made a transaction's changes, as the application tells in a logical message.
//!
//! A context holds from its message to the next such message, or to the end of the transaction. It
//! is never stored: after a restart the server sends the whole transaction again.

use crate::error::{Error, Kind, Result};
use crate::postgres::connect::Sql;
use crate::postgres::server;

/// Each event repeats it.
const LARGEST: usize = 8192;

/// The text of a context's message. An empty one ends the context.
pub async fn read(sql: &Sql, content: &[u8]) -> Result<Option<String>> {
    let unusable = |why: String| {
        Error::new(Kind::Poison, format!("the context that its message gives {why}"))
            .with_fix("set --dead-letter-topic, and the changes are published without one")
    };
    if content.len() > LARGEST {
        return Err(unusable(format!("has {} bytes, and may have {LARGEST}", content.len())));
    }
    let is_utf8 = matches!(sql.parameter("server_encoding"), Some("UTF8" | "SQL_ASCII"));
    let text = match is_utf8 || content.is_ascii() {
        true => Some(content.to_vec()),
        false => match server::to_utf8(sql, content).await {
            Err(error) if matches!(error.sqlstate(), Some("22P05" | "22021")) => None,
            converted => Some(converted?),
        },
    };
    match text.and_then(|text| String::from_utf8(text).ok()) {
        Some(text) => Ok(Some(text).filter(|text| !text.is_empty())),
        None => Err(unusable("is not text".into())),
    }
}
