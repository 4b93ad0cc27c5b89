//! The replication connection, and the slot against the checkpoint.
//!
//! A running pipeline moves all three of the slot, the checkpoint and the end of the WAL, and each
//! trails the next. They are read in that order, so that none seems to have overtaken another.

use std::sync::Arc;

use postgres_protocol::escape::escape_identifier;

use super::in_time;
use super::kafka::Broker;
use super::report::{Report, Verdict};
use super::server::Facts;
use crate::change::Plugin;
use crate::checkpoint::{History, Remedy, Slot, Start, State, assess};
use crate::error::Result;
use crate::pipeline::Job;
use crate::postgres::connect::Sql;
use crate::postgres::{cursor, server, slot, survey};

#[derive(Default)]
pub struct Position {
    /// None if there is no Kafka to compare it with.
    slot: Option<Result<Option<Slot>>>,
    /// None if it could not be read.
    pub state: Option<Arc<State>>,
}

impl Position {
    pub async fn read(job: &Job, sql: &Sql, broker: Option<&Broker>, report: &mut Report) -> Self {
        let Some(broker) = broker else { return Self::default() };
        let slot = in_time(job.timeout, slot::read(sql, &job.slot)).await;
        let is_read = matches!(slot, Ok(Some(Slot { active_pid: Some(_), .. })))
            || matches!(in_time(job.timeout, cursor::exists(sql, &job.slot)).await, Ok(true));
        Self { slot: Some(slot), state: broker.state(job, is_read, report).await }
    }

    pub async fn check(
        &self,
        job: &Job,
        sql: &Sql,
        (facts, plugin): (&Facts, Plugin),
        report: &mut Report,
    ) {
        let Some(history) = replicate(job, sql, facts, report).await else {
            return report.skip(&["slot"], "a replication connection");
        };
        let (Some(slot), Some(state)) = (self.slot.clone(), &self.state) else {
            return report.skip(&["slot"], "the state topic");
        };
        let Some(slot) = report.take("slot", slot) else { return };
        // A pipeline that is starting may have created it meanwhile.
        let slot = slot.or(facts.slot.clone().filter(|_| state.checkpoint.is_some()));
        let wishes = (plugin, job.settings.adopt_slot);
        let start = assess(state.checkpoint.as_ref(), &history, slot.as_ref(), wishes);
        let Some(start) = report.take("slot", start) else { return };
        let survey = in_time(job.timeout, survey::survey(sql)).await;
        let Some(survey) = report.take("slot", survey) else { return };
        let leader = survey.leader(&job.name, &facts.database);

        let name = &job.slot;
        match (start, slot.and_then(|slot| slot.active_pid), leader) {
            (_, Some(pid), None) => {
                report
                    .fail(
                        "slot",
                        format!(
                            "{name} is in use by server process {pid}, which is not this pipeline"
                        ),
                    )
                    .fix("stop the program that reads it, or choose another name with --slot");
            }
            (Start::CreateSlot, ..) => report.ok("slot", format!("{name} will be created")),
            (Start::Adopt(at), ..) => report.ok("slot", format!("{name} will be adopted at {at}")),
            (Start::Resume { slot, .. }, ..) => {
                let reader = survey.find(name).and_then(|listed| listed.slot.active_pid);
                let running = if reader.is_some() { ", and the pipeline is running" } else { "" };
                report.ok("slot", format!("{name} at {slot} agrees with the checkpoint{running}"));
            }
        }
        if let Some(stop) = &state.stop {
            // These lie in the stream, where no other check sees them, and a restart meets them again.
            let lasting = matches!(stop.remedy, Some(Remedy::Skip { .. } | Remedy::Key { .. }));
            let message = format!("the last run stopped: {}", stop.cause);
            report.add("last-run", Verdict::failure_if(lasting), message).fix = stop.fix.clone();
        }
    }
}

/// Really connects: managed services grant the right in their own ways, and pg_hba.conf has a say.
async fn replicate(job: &Job, sql: &Sql, facts: &Facts, report: &mut Report) -> Option<History> {
    let history = async {
        let mut connection = job.connector.replicate(sql).await?;
        in_time(job.timeout, server::history(sql, &mut connection, &job.slot)).await
    };
    match history.await {
        Ok(history) => {
            report.ok("replication", "a replication connection works");
            return Some(history);
        }
        Err(error) if error.sqlstate() == Some("42501") => {
            let role = escape_identifier(&facts.role);
            report
                .fail("replication", format!("role {} may not replicate", facts.role))
                .fix(format!(
                    "on RDS and Aurora, GRANT rds_replication TO {role}; elsewhere, as a superuser, \
                     Cloud SQL's postgres user or Azure's admin user:"
                ))
                .sql([format!("ALTER ROLE {role} REPLICATION")]);
        }
        // A full server is no fault of the pipeline that already has its sender.
        Err(error) => {
            let is_read = facts.slot.as_ref().is_some_and(|slot| slot.active_pid.is_some());
            let full = is_read && error.sqlstate() == Some("53300");
            report.error("replication", Verdict::failure_if(!full), &error);
        }
    }
    None
}
