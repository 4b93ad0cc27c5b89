//! `walfeed status`: a pipeline as its state topic and its server show it, whether it runs or not.
//!
//! Either side may be down, and what the other knows is then still reported.

mod infer;
mod report;
mod text;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use report::Report;

use crate::change::{Lsn, Timestamp};
use crate::checkpoint::State;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::kafka::{Admin, Cluster, StateTopic};
use crate::postgres::connect::Sql;
use crate::postgres::session::Connector;
use crate::postgres::survey::{self, Survey};

/// The time over which the rate of WAL is first measured.
const FIRST_SPAN: Duration = Duration::from_secs(1);
/// A quiet pipeline writes a checkpoint every two seconds. Seeing one shows that it keeps up.
const PATIENCE: Duration = Duration::from_secs(3);
const STEP: Duration = Duration::from_millis(250);
const MOST_SAMPLES: usize = 3600;

/// The server is asked first, so the state is never the older of the two.
struct Look {
    /// None without `--postgres`.
    survey: Option<Result<Survey>>,
    state: Result<Arc<State>>,
}

impl Look {
    fn survey(&self) -> Option<&Survey> {
        self.survey.as_ref()?.as_ref().ok()
    }

    fn position(&self) -> Option<Lsn> {
        Some(self.state.as_ref().ok()?.checkpoint.as_ref()?.progress.as_ref()?.read)
    }
}

pub struct Observer<'a> {
    name: &'a str,
    /// The slot to show if the checkpoint cannot name it.
    slot: String,
    cluster: Cluster,
    topic_name: String,
    connector: Option<Connector>,
    kafka: Option<(Admin, StateTopic)>,
    sql: Option<Sql>,
    system_id: Option<String>,
    latest: Look,
    previous: Option<Look>,
    /// Where the WAL ended at each look, oldest first.
    samples: VecDeque<(Timestamp, Lsn)>,
}

impl<'a> Observer<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        Ok(Self {
            name: settings.name()?,
            slot: settings.slot()?,
            cluster: settings.cluster()?,
            topic_name: settings.state_topic()?,
            connector: settings.has_postgres().then(|| settings.connector("status")).transpose()?,
            kafka: None,
            sql: None,
            system_id: None,
            latest: Look { survey: None, state: Ok(Arc::default()) },
            previous: None,
            samples: VecDeque::new(),
        })
    }

    /// Looks for long enough to tell rates, and whether the pipeline keeps up.
    pub async fn measure(&mut self) {
        self.look().await;
        let Some(goal) = self.latest.survey().map(|survey| survey.wal_end) else { return };
        let began = Instant::now();
        while let Some(survey) = self.latest.survey() {
            let may_catch_up = survey.leader(self.name, &survey.database).is_some()
                && self.latest.position().is_some_and(|position| position < goal);
            if began.elapsed() >= if may_catch_up { PATIENCE } else { FIRST_SPAN } {
                return;
            }
            tokio::time::sleep(STEP).await;
            // A broker that is down costs a whole timeout each time.
            self.look_at(self.latest.state.as_ref().err().cloned()).await;
        }
    }

    pub async fn look(&mut self) {
        self.look_at(None).await;
    }

    async fn look_at(&mut self, kafka_failure: Option<Error>) {
        let survey = match self.connector.clone() {
            Some(connector) => Some(self.survey(&connector).await),
            None => None,
        };
        let state = match kafka_failure {
            Some(error) => Err(error),
            None => self.state().await,
        };
        if let Some(Ok(survey)) = &survey {
            if self.samples.len() == MOST_SAMPLES {
                self.samples.pop_front();
            }
            self.samples.push_back((survey.now, survey.wal_end));
        }
        self.previous = Some(std::mem::replace(&mut self.latest, Look { survey, state }));
    }

    /// A connection that fails is not kept, and the next look makes a new one.
    async fn survey(&mut self, connector: &Connector) -> Result<Survey> {
        let sql = match self.sql.take() {
            Some(sql) => sql,
            None => {
                let sql = connector.connect_unhurried().await?;
                self.system_id = survey::system_id(&sql).await;
                self.samples.clear();
                sql
            }
        };
        let silent =
            |_| Error::transient(format!("PostgreSQL at {} does not answer", sql.server()));
        let survey = tokio::time::timeout(connector.timeout, survey::survey(&sql))
            .await
            .map_err(silent)??;
        self.sql = Some(sql);
        Ok(survey)
    }

    async fn state(&mut self) -> Result<Arc<State>> {
        let (admin, mut topic) = match self.kafka.take() {
            Some(open) => open,
            None => StateTopic::open(&self.cluster, &self.topic_name).await?,
        };
        let state = topic.glance(&admin).await?;
        self.kafka = Some((admin, topic));
        Ok(state)
    }
}
