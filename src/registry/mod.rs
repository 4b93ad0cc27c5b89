//! A Confluent-compatible schema registry: the id of a schema, and the schema of an id.
//!
//! A subject is searched before it is written to. So a restart, a replay and a move from Debezium
//! add no version and need no right to write, and keys keep their id, which is part of their bytes.

mod client;
mod decoder;
mod http;
mod settings;
mod subject;

use std::time::Duration;

pub use decoder::Decoder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
pub use settings::Settings;
pub use subject::Part;

use self::client::{Answer, Client};
use self::subject::essence;
use crate::error::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
/// How far back a subject is searched for a schema that is only written differently.
const VERSIONS_SEARCHED: usize = 20;

#[derive(Deserialize)]
struct Identified {
    id: u32,
}

#[derive(Deserialize)]
struct Version {
    id: u32,
    schema: String,
}

#[derive(Deserialize)]
struct Text {
    schema: String,
}

#[derive(Clone)]
pub struct Registry(Client);

impl Registry {
    pub fn new(settings: &Settings, timeout: Duration) -> Result<Self> {
        Client::new(settings, timeout).map(Self)
    }

    pub fn registers(&self) -> bool {
        self.0.settings.register.unwrap_or(true)
    }

    /// Shows that the registry answers and takes the credentials. Returns the server that did.
    pub async fn probe(&self) -> Result<String> {
        self.0.ask::<Vec<String>>("/subjects?subjectPrefix=_walfeed", None).await?;
        Ok(self.0.address().to_string())
    }

    /// The id to write `schema` under on `topic`. It is registered if need be, and if allowed.
    pub async fn id(&self, topic: &str, part: Part, schema: &str) -> Result<u32> {
        let subject = self.subject(topic, part, schema)?;
        if let Some(id) = self.search(&subject, part, schema).await? {
            return Ok(id);
        }
        match self.0.ask(&format!("{}/versions", path(&subject)), Some(schema)).await? {
            Answer::Found(Identified { id }) => {
                tracing::info!("registered schema {id} under subject {subject}");
                Ok(id)
            }
            Answer::Incompatible(why) => Err(incompatible(&subject, Some(&why))),
            Answer::Missing => Err(Error::operator(format!("subject {subject} cannot be created"))
                .with_fix("check registry.url, and what this user may write")),
        }
    }

    /// What [`id`](Self::id) would give, without writing. `None` stands for a new version.
    pub async fn rehearse(&self, topic: &str, part: Part, schema: &str) -> Result<Option<u32>> {
        let subject = self.subject(topic, part, schema)?;
        if let Some(id) = self.search(&subject, part, schema).await? {
            return Ok(Some(id));
        }
        let path = format!("/compatibility{}/versions/latest", path(&subject));
        match self.0.ask::<Value>(&path, Some(schema)).await? {
            Answer::Found(verdict) if verdict["is_compatible"] == false => {
                Err(incompatible(&subject, None))
            }
            _ => Ok(None),
        }
    }

    /// The text of the schema with this id, if the registry has one.
    pub async fn schema(&self, id: u32) -> Result<Option<String>> {
        Ok(match self.0.ask(&format!("/schemas/ids/{id}"), None).await? {
            Answer::Found(Text { schema }) => Some(schema),
            _ => None,
        })
    }

    fn subject(&self, topic: &str, part: Part, schema: &str) -> Result<String> {
        let Settings { subjects, key_subjects, .. } = self.0.settings;
        let strategy = key_subjects.filter(|_| part != Part::Value).or(subjects);
        strategy.unwrap_or_default().subject(topic, part, &parse(schema)).ok_or_else(|| {
            let setting = if part == Part::Value { "subjects" } else { "key_subjects" };
            Error::operator(format!(
                "subjects are named after records, and the schema {schema} for topic {topic} is none"
            ))
            .with_fix(format!("set registry.{setting} = \"topic\""))
        })
    }

    /// `None` means that the schema has to be registered, and may be.
    async fn search(&self, subject: &str, part: Part, schema: &str) -> Result<Option<u32>> {
        let path = path(subject);
        if let Answer::Found(Identified { id }) = self.0.ask(&path, Some(schema)).await? {
            return Ok(Some(id));
        }
        // A new default is worth a new version of a value, but not the move of every key.
        let remarks_count = part == Part::Value && self.registers();
        match self.search_versions(&path, &parse(schema), remarks_count).await? {
            None if !self.registers() => Err(Error::operator(format!(
                "subject {subject} lacks the schema that is needed, and registry.register is off"
            ))
            .with_fix(format!("turn it on, or register this schema: {schema}"))),
            found => Ok(found),
        }
    }

    /// Registries tell schemas apart by their spelling, down to the order of their properties.
    async fn search_versions(&self, path: &str, ours: &Value, exact: bool) -> Result<Option<u32>> {
        let listed = self.0.ask::<Vec<u32>>(&format!("{path}/versions"), None).await?;
        let Answer::Found(mut versions) = listed else { return Ok(None) };
        versions.sort_unstable();
        let mut alike = None;
        for version in versions.iter().rev().take(VERSIONS_SEARCHED) {
            let answer = self.0.ask(&format!("{path}/versions/{version}"), None).await?;
            let Answer::Found(Version { id, schema }) = answer else { continue };
            let theirs = parse(&schema);
            if theirs == *ours {
                return Ok(Some(id));
            }
            alike = alike.or((!exact && essence(&theirs) == essence(ours)).then_some(id));
        }
        Ok(alike)
    }
}

/// A subject may hold schemas that are not JSON, and so equal none of ours.
fn parse(schema: &str) -> Value {
    serde_json::from_str(schema).unwrap_or_default()
}

fn path(subject: &str) -> String {
    format!("/subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

fn incompatible(subject: &str, why: Option<&str>) -> Error {
    let why = why.map_or(String::new(), |why| format!(" ({why})"));
    Error::operator(format!("the new schema is incompatible with subject {subject}{why}")).with_fix(
        "when the consumers can read it, set the subject's compatibility to NONE or delete the \
         subject, and walfeed goes on by itself; or give the table another topic",
    )
}
