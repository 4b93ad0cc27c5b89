//! Every setting, its default, and what the stages are given of them.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};

use crate::aws::Signer;
use crate::change::Plugin;
use crate::error::{Error, Result};
use crate::kafka::{Cluster, Properties, Secret, TopicGroup, TopicNames, TopicSettings};
use crate::postgres::connect::Endpoint;
use crate::postgres::session::Connector;
use crate::registry::{self, Registry};
use crate::shape::modes::Debezium;
use crate::shape::outbox::MessageOptions;
use crate::shape::{Encoding, Format, TableOptions, TopicRoute, is_valid_topic};
use crate::source::{Options, Scratch};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Snapshot {
    #[default]
    Initial,
    Never,
    Only,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CatchUp {
    #[default]
    Auto,
    Off,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    #[default]
    Any,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    #[default]
    Standard,
    AwsIam,
}

/// Java-style properties. Their dotted names need no quotes, nor do numbers and booleans.
#[derive(Clone, Default)]
pub struct Dotted(pub BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Dotted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut pending: Vec<_> = toml::Table::deserialize(deserializer)?.into_iter().collect();
        let mut flat = BTreeMap::new();
        while let Some((name, value)) = pending.pop() {
            match value {
                toml::Value::Table(inner) => {
                    pending.extend(
                        inner.into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)),
                    );
                }
                toml::Value::String(text) => drop(flat.insert(name, text)),
                other => drop(flat.insert(name, other.to_string())),
            }
        }
        Ok(Self(flat))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Topics {
    pub partitions: Option<u32>,
    pub replicas: Option<u32>,
    pub config: Dotted,
    groups: Vec<Group>,
    chosen_limit: Option<usize>,
    pub routes: Vec<TopicRoute>,
}

/// What it leaves out is as in `[topics]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    include: TopicNames,
    #[serde(default)]
    exclude: TopicNames,
    partitions: Option<u32>,
    replicas: Option<u32>,
    #[serde(default)]
    config: Dotted,
}

/// It holds secrets, so it does not print.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// It has done its work by the time the rest is read.
    #[serde(rename = "references")]
    _references: bool,
    pub(super) name: Option<String>,
    postgres: Option<String>,
    postgres_password_file: Option<PathBuf>,
    postgres_auth: Auth,
    kafka: Option<String>,
    kafka_auth: Auth,
    aws_region: Option<String>,
    pub(super) kafka_properties: Dotted,
    kafka_property_files: Dotted,
    slot: Option<String>,
    state_topic: Option<String>,
    transactional_id: Option<String>,
    pub(super) topic_prefix: Option<String>,
    pub(super) topics: Topics,
    pub(super) tables: Vec<String>,
    pub(super) exclude_tables: Vec<String>,
    pub(super) insert_only: Vec<String>,
    pub(super) ignore_case: bool,
    pub(super) table: BTreeMap<String, TableOptions>,
    pub(super) message: BTreeMap<String, MessageOptions>,
    pub publications: Vec<String>,
    pub message_prefixes: Vec<String>,
    pub(super) exclude_message_prefixes: Vec<String>,
    pub plugin: Option<Plugin>,
    origin: Origin,
    streaming: bool,
    pub snapshot: Snapshot,
    snapshot_workers: Option<NonZeroU8>,
    pub delivery: Delivery,
    pub(super) format: Format,
    pub(super) encoding: Encoding,
    pub(super) key_encoding: Option<Encoding>,
    pub(super) debezium: Debezium,
    pub(super) hash_key: Option<String>,
    pub(super) hash_key_file: Option<PathBuf>,
    pub(super) hash_algorithm: Option<String>,
    pub(super) registry: registry::Settings,
    pub catch_up: CatchUp,
    pub(super) transactions: bool,
    pub(super) transaction_topic: Option<String>,
    pub(super) context_prefix: Option<String>,
    pub(super) column_events: bool,
    pub adopt_slot: bool,
    pub until_caught_up: bool,
    pub dead_letter_topic: Option<String>,
    http: Option<String>,
    pub log_format: LogFormat,
    scratch_dir: Option<PathBuf>,
    scratch_limit_mb: Option<u32>,
    timeout_seconds: Option<u32>,
    shutdown_seconds: Option<u32>,
}

pub(super) fn missing(flag: &str, example: &str) -> Error {
    let variable = flag.to_uppercase();
    Error::usage(format!("--{flag} is needed")).with_fix(format!(
        "give --{flag} {example}, or WALFEED_{variable}, or put it in the config file"
    ))
}

pub(super) fn topic(setting: &str, name: String) -> Result<String> {
    if is_valid_topic(&name) {
        return Ok(name);
    }
    Err(Error::usage(format!("{setting} {name:?} is not a name that Kafka allows"))
        .with_fix("use up to 249 letters, digits, dots, dashes and underscores"))
}

pub fn slot_name(slot: String) -> Result<String> {
    if slot.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
        && (1..64).contains(&slot.len())
    {
        return Ok(slot);
    }
    Err(Error::usage(format!("{slot:?} cannot be a slot's name"))
        .with_fix("use up to 63 lower-case letters, digits and underscores"))
}

/// What a pipeline calls its slot and its publication, unless it is told otherwise.
pub fn own_name(pipeline: &str) -> String {
    format!("walfeed_{}", pipeline.replace('-', "_"))
}

/// The two publications that walfeed makes if it is given none: main, and insert-only.
pub fn own_publications(pipeline: &str) -> Vec<String> {
    vec![own_name(pipeline), format!("{}$inserts", own_name(pipeline))]
}

impl Settings {
    pub fn name(&self) -> Result<&str> {
        let name = self.name.as_deref().ok_or_else(|| missing("name", "shop"))?;
        let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
        if name.chars().all(allowed) && (1..=40).contains(&name.len()) {
            return Ok(name);
        }
        Err(Error::usage(format!("the name {name:?} cannot be part of a slot's name"))
            .with_fix("use up to 40 lower-case letters, digits, dashes and underscores"))
    }

    fn own_name(&self) -> Result<String> {
        Ok(own_name(self.name()?))
    }

    /// The slot, if the user has named one.
    pub fn chosen_slot(&self) -> Option<&str> {
        self.slot.as_deref()
    }

    pub fn slot(&self) -> Result<String> {
        slot_name(self.slot.clone().map_or_else(|| self.own_name(), Ok)?)
    }

    pub fn own_publications(&self) -> Result<Vec<String>> {
        Ok(own_publications(self.name()?))
    }

    pub fn state_topic(&self) -> Result<String> {
        topic(
            "state_topic",
            self.state_topic.clone().unwrap_or(format!("_walfeed.{}", self.name()?)),
        )
    }

    pub fn transactional_id(&self) -> Result<Option<String>> {
        let id = self.transactional_id.clone().unwrap_or(format!("walfeed.{}", self.name()?));
        Ok((self.delivery == Delivery::ExactlyOnce).then_some(id))
    }

    pub fn timeout(&self) -> Result<Duration> {
        match self.timeout_seconds.unwrap_or(15) {
            seconds @ 3..=3600 => Ok(Duration::from_secs(seconds.into())),
            _ => Err(Error::usage("timeout_seconds is out of range").with_fix("give it 3 to 3600")),
        }
    }

    /// Whether a run reads tables without being asked to.
    pub fn reads_tables(&self) -> bool {
        self.snapshot != Snapshot::Never || self.table.values().any(|it| it.rereads(self.format))
    }

    pub fn snapshot_workers(&self) -> usize {
        self.snapshot_workers.map_or(2, |workers| workers.get().into())
    }

    /// Whether the run is a job with an end, which exits where a service would wait for an operator.
    pub fn ends_by_itself(&self) -> bool {
        self.until_caught_up || self.snapshot == Snapshot::Only
    }

    pub fn shutdown_deadline(&self) -> Duration {
        Duration::from_secs(self.shutdown_seconds.unwrap_or(20).into())
    }

    /// The address to listen on, and whether the user chose it.
    pub fn http(&self) -> Option<(&str, bool)> {
        match self.http.as_deref() {
            None => Some(("127.0.0.1:9464", false)),
            Some(off) if off.eq_ignore_ascii_case("off") => None,
            Some(address) => Some((address, true)),
        }
    }

    pub fn scratch(&self) -> Scratch {
        let directory = self.scratch_dir.clone().unwrap_or_else(std::env::temp_dir);
        Scratch { directory, limit: u64::from(self.scratch_limit_mb.unwrap_or(32 << 10)) << 20 }
    }

    pub fn has_postgres(&self) -> bool {
        let variables = ["PGHOST", "PGHOSTADDR", "PGDATABASE", "PGPORT", "PGUSER", "PGSERVICE"];
        self.postgres.is_some() || variables.iter().any(|name| std::env::var_os(name).is_some())
    }

    /// It gives up on credentials before a connection would, so that the error names them.
    fn signer(&self, auth: Auth) -> Result<Option<Signer>> {
        let (region, patience) = (self.aws_region.as_deref(), self.timeout()? * 2 / 3);
        (auth == Auth::AwsIam).then(|| Signer::new(region, patience)).transpose()
    }

    pub fn connector(&self, purpose: &str) -> Result<Connector> {
        if !self.has_postgres() {
            return Err(missing("postgres", "postgres://user@host/database"));
        }
        let text = self.postgres.as_deref().unwrap_or_default();
        let mut endpoint = Endpoint::parse(text, self.postgres_password_file.clone())?;
        if let Some(signer) = self.signer(self.postgres_auth)? {
            if self.postgres_password_file.is_some() {
                return Err(Error::usage("postgres_auth aws-iam uses no postgres_password_file")
                    .with_fix("leave out one of the two"));
            }
            endpoint = endpoint.with_iam(signer)?;
        }
        Ok(Connector {
            endpoint,
            application_name: format!("walfeed {purpose}"),
            timeout: self.timeout()?,
        })
    }

    pub fn cluster(&self) -> Result<Cluster> {
        let brokers = self.kafka.as_deref().ok_or_else(|| missing("kafka", "broker:9092"))?;
        let brokers: Vec<&str> = brokers.split(',').map(str::trim).collect();
        let is_address = |broker: &&str| {
            let port = broker
                .rsplit_once(':')
                .filter(|(_, port)| !port.ends_with(']'))
                .map(|(_, port)| port);
            !broker.is_empty()
                && !broker.contains(['@', '/', ' '])
                && port.is_none_or(|p| p.parse::<u16>().is_ok())
        };
        if !brokers.iter().all(is_address) {
            return Err(Error::usage("--kafka is not a list of host:port")
                .with_fix("write it as broker1:9092,broker2:9092, and choose TLS or SASL with -X security.protocol=…"));
        }
        let values = self
            .kafka_properties
            .0
            .iter()
            .map(|(name, value)| (name.clone(), Secret(value.clone())));
        let files =
            self.kafka_property_files.0.iter().map(|(name, path)| (name.clone(), path.into()));
        let properties = Properties { values: values.collect(), files: files.collect() };
        let iam = self.signer(self.kafka_auth)?;
        let usage = |error: Error| error.with_kind(crate::error::Kind::Usage);
        let properties =
            if iam.is_some() { properties.for_iam().map_err(usage)? } else { properties };
        properties.check().map_err(usage)?;
        let client_id = format!("walfeed.{}", self.name()?);
        Ok(Cluster {
            brokers: brokers.join(","),
            properties,
            iam,
            client_id,
            timeout: self.timeout()?,
        })
    }

    pub fn registry(&self) -> Result<Option<Registry>> {
        let (settings, timeout) = (&self.registry, self.timeout()?);
        settings.url.is_some().then(|| Registry::new(settings, timeout)).transpose()
    }

    pub fn topic_settings(&self) -> TopicSettings {
        let Topics { partitions, replicas, config, groups, .. } = self.topics.clone();
        let group = |group: Group| TopicGroup {
            include: group.include,
            exclude: group.exclude,
            settings: TopicSettings {
                partitions: group.partitions.or(partitions),
                replicas: group.replicas.or(replicas),
                config: config.0.clone().into_iter().chain(group.config.0).collect(),
                groups: Vec::new(),
            },
        };
        let groups = groups.into_iter().map(group).collect();
        TopicSettings { partitions, replicas, config: config.0, groups }
    }

    /// How many topics rows may choose. It keeps a wrong column from flooding the cluster.
    pub fn chosen_topics_limit(&self) -> usize {
        self.topics.chosen_limit.unwrap_or(1000)
    }

    pub fn has_publications(&self) -> bool {
        !self.publications.is_empty()
    }

    /// What the plugin is asked for. walfeed's own publications may not all exist.
    pub fn options(&self) -> Result<Options> {
        let (plugin, messages) = (self.plugin.unwrap_or_default(), self.reads_messages());
        let conflict = |cause: &str, fix: &str| Err(Error::usage(cause).with_fix(fix));
        let publications = match (plugin, self.has_publications()) {
            (Plugin::Pgoutput, true) => self.publications.clone(),
            (Plugin::Pgoutput, false) => self.own_publications()?,
            (Plugin::TestDecoding, false) => Vec::new(),
            (Plugin::TestDecoding, true) => {
                return conflict(
                    "test_decoding knows no publications",
                    "select tables with --table instead",
                );
            }
        };
        if self.streaming && plugin == Plugin::TestDecoding {
            return conflict(
                "test_decoding streams no row data",
                "leave out --streaming, or use pgoutput",
            );
        }
        let messages = messages || self.context_prefix.is_some();
        if self.streaming && messages {
            let cause =
                "with --streaming, a message from a rolled-back savepoint looks like any other";
            return conflict(
                cause,
                "leave out --streaming, or --message-prefix and context_prefix",
            );
        }
        let (local_only, streaming) = (self.origin == Origin::None, self.streaming);
        Ok(Options { plugin, publications, messages, local_only, streaming })
    }
}
