//! Makes attempts until the work is done, and decides what to wait for after each failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attempt::{Attempt, Lessons};
use super::recover::note;
use super::{Job, Shutdown};
use crate::checkpoint::{Entry, Remedy};
use crate::error::{Error, Kind, Result};
use crate::kafka::{Admin, Producer, StateTopic};
use crate::observe::{Health, Phase};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub async fn run(job: &Job, health: &Arc<Health>, shutdown: &Shutdown) -> Result<()> {
    let (rules, options) = (job.settings.rules(false)?, job.settings.options()?);
    let attempt = Attempt { job, rules: &rules, options: &options, health, shutdown };
    let (mut lessons, mut backoff, started) = (Lessons::default(), FIRST_BACKOFF, Instant::now());
    let mut last_cause = String::new();
    loop {
        let began = Instant::now();
        let Err(error) = attempt.run(&mut lessons).await else { return Ok(()) };
        if lessons.has_streamed && error.kind() != Kind::Restart && last_cause != error.cause() {
            last_cause = error.cause().to_owned();
            tell_status(job, &error);
        }
        let give_up = job.settings.ends_by_itself();
        let pause = match error.kind() {
            Kind::Usage => return Err(error),
            _ if shutdown.is_requested() => return Err(error),
            Kind::Restart => {
                tracing::debug!("starting again: {error}");
                continue;
            }
            // A server that was never reached is more likely misspelt than down.
            Kind::Transient
                if give_up && !lessons.has_streamed && started.elapsed() > job.timeout =>
            {
                return Err(error);
            }
            Kind::Transient => {
                backoff = if began.elapsed() > LONGEST_BACKOFF {
                    FIRST_BACKOFF
                } else {
                    LONGEST_BACKOFF.min(backoff * 2)
                };
                tracing::warn!("trying again in {:.1} s: {error}", backoff.as_secs_f32());
                health.enter(Phase::Retrying, Some(&error));
                shutdown.unless(tokio::time::sleep(backoff)).await
            }
            _ if give_up => return Err(error),
            _ => {
                if health.enter(Phase::Stopped, Some(&error)) {
                    tracing::error!("stopped: {error}");
                }
                shutdown.unless(wait_for_operator(job, &error, lessons.decisions)).await
            }
        };
        if pause.is_none() {
            return Ok(());
        }
    }
}

/// Leaves the error on the state topic. Kafka may be the trouble, so nothing waits for this.
fn tell_status(job: &Job, error: &Error) {
    let (cluster, topic, entries) =
        (job.cluster.clone(), job.state_topic.clone(), [Entry::Failure(note(error.public()))]);
    tokio::spawn(async move { Producer::write(&cluster, &topic, &entries).await });
}

/// Most causes are mended on a server, and only another try finds out. One that lies in a
/// transaction would be met again after publishing its first part again, so that waits for a
/// `skip` or a `reset`, for as long as the state topic holds a stop for those to act on.
async fn wait_for_operator(job: &Job, error: &Error, decisions: usize) {
    if !matches!(
        error.remedy(),
        Some(Remedy::Skip { .. } | Remedy::Key { .. } | Remedy::Mask { .. })
    ) {
        return tokio::time::sleep(LONGEST_BACKOFF).await;
    }
    if let Err(error) = wait_for_decision(job, decisions).await {
        tracing::warn!("trying again: {error}");
        tokio::time::sleep(LONGEST_BACKOFF).await;
    }
}

async fn wait_for_decision(job: &Job, decisions: usize) -> Result<()> {
    let admin = Admin::new(&job.cluster)?;
    let mut state_topic = StateTopic::new(&job.cluster, &job.state_topic)?;
    let mut last_stopped = Instant::now();
    loop {
        let state = state_topic.glance(&admin).await?;
        if state.stop.is_some() {
            last_stopped = Instant::now();
        }
        // The stop could not be written, or another instance got past it. One that is only on its
        // way to the same stop clears it too, and is given the time to get there.
        if state.decisions() > decisions || last_stopped.elapsed() > job.timeout {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
