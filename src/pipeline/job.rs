//! A pipeline's settings, checked once and in the form that the stages take.

use std::time::Duration;

use crate::config::Settings;
use crate::error::Result;
use crate::kafka::Cluster;
use crate::postgres::session::Connector;
use crate::registry::Registry;

/// What it takes to act as a pipeline: to lead it, and to write its state.
#[derive(Clone)]
pub struct Job {
    pub settings: Settings,
    pub name: String,
    pub connector: Connector,
    pub cluster: Cluster,
    pub registry: Option<Registry>,
    pub slot: String,
    pub state_topic: String,
    pub transactional_id: Option<String>,
    pub timeout: Duration,
}

impl Job {
    pub fn new(settings: Settings) -> Result<Self> {
        let name = settings.name()?.to_owned();
        Ok(Self {
            connector: settings.connector(&name)?,
            cluster: settings.cluster()?,
            registry: settings.registry()?,
            slot: settings.slot()?,
            state_topic: settings.state_topic()?,
            transactional_id: settings.transactional_id()?,
            timeout: settings.timeout()?,
            name,
            settings,
        })
    }
}
