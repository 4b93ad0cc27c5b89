//! Which tables can be compared, and how each is published. Both are learned from the state topic.

use std::collections::HashSet;
use std::sync::Arc;

use super::subject::Subject;
use crate::change::TableName;
use crate::checkpoint::{Guards, State, TableRecord};
use crate::error::{Error, Result};
use crate::pipeline::Job;
use crate::postgres::connect::Sql;
use crate::postgres::rows::Read;
use crate::postgres::{catalog, types::Types};
use crate::shape::{Case, Feed, Op, Patterns, Plan, Rules, Scope, Sections, TableOptions};
use crate::source::table_plan;

pub async fn subjects(
    (job, sql): (&Job, &Sql),
    state: &State,
    wanted: impl Fn(u32, &TableName) -> bool,
) -> Result<Vec<Subject>> {
    let records: Vec<_> =
        state.tables.iter().filter(|(oid, record)| wanted(**oid, &record.name)).collect();
    let rules = rules(job, state, &records)?;
    let catalog = catalog::read(sql, &rules, &state.publications()).await?;
    let scope = Scope::resolve(&rules, &catalog);
    Guards::new(state).follow((&rules, &catalog, &scope))?;
    let shares_topic = sharing(state);
    let (mut subjects, mut types) = (Vec::new(), Types::default());
    for (oid, record) in records {
        let pass_over = |why| tracing::warn!("table {} is not compared: {why}", record.name);
        let Some(target) = scope.targets.get(oid).filter(|target| target.name == record.name)
        else {
            pass_over("it was dropped, renamed or made unlogged");
            continue;
        };
        let plan = table_plan(sql, &mut types, &rules, target).await?;
        let shared = shares_topic(record);
        if let Some(why) = hindrance(&plan, !plan.key.is_empty(), shared) {
            pass_over(why);
            continue;
        }
        let used = state.guards.get(oid).and_then(|guard| guard.hash_key.as_ref());
        if used.is_some() && used != rules.hash_key.as_ref().map(|key| &key.fingerprint) {
            let cause =
                format!("table {} has hashed columns, and their key is not given", plan.table);
            return Err(
                Error::usage(cause).with_fix("give the pipeline's --config, with its hash key")
            );
        }
        let place = (subjects.len() as u32, Read::new(&catalog, target));
        subjects.push(Subject::new(place, plan, shared, (job, state)).await?);
    }
    Ok(subjects)
}

/// Whether a comparison would take the table up. The plan need not have its columns.
pub fn can_compare(plan: &Plan, record: &TableRecord, state: &State) -> bool {
    hindrance(plan, !record.key.is_empty(), sharing(state)(record)).is_none()
}

/// Tells whether another table goes to one of a table's topics.
fn sharing(state: &State) -> impl Fn(&TableRecord) -> bool {
    let mut seen = HashSet::new();
    let topics = state.tables.values().flat_map(|record| state.topics_of(&record.topic));
    let shared: HashSet<String> = topics.filter(|topic| !seen.insert(topic.clone())).collect();
    move |record| state.topics_of(&record.topic).iter().any(|topic| shared.contains(topic))
}

/// Why the topic cannot tell which rows the table has.
fn hindrance(plan: &Plan, has_key: bool, shares_topic: bool) -> Option<&'static str> {
    let flat = plan.options.flat == Some(true);
    let reasons = [
        (!plan.publishes(Op::Create), "its inserts are not published"),
        (
            flat && !has_key && !plan.insert_only,
            "flat rows without a key do not say which row they replace",
        ),
        (flat && shares_topic, "it shares its topic, and flat rows do not name their table"),
    ];
    reasons.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

fn rules(job: &Job, state: &State, records: &[(&u32, &TableRecord)]) -> Result<Rules> {
    let names = |insert_only: bool| {
        let records = records.iter().filter(|(_, record)| record.insert_only || !insert_only);
        Patterns::new(&records.map(|(_, record)| record.name.sql()).collect::<Vec<_>>())
    };
    let tables = match &state.shape {
        Some(shape) => {
            let case = if shape.ignore_case { Case::Ignored } else { Case::Counts };
            Sections::new(&shape.sections, case)
        }
        None => Sections::exactly(records.iter().map(|(_, record)| {
            let (topic, key) = (Some(record.topic.clone()), Some(record.key.clone()));
            (record.name.dotted(), TableOptions { topic, key, ..TableOptions::default() })
        })),
    };
    Ok(Rules {
        include: names(false),
        exclude: Patterns::default(),
        insert_only: names(true),
        feed: if state.publications().is_empty() { Feed::Everything } else { Feed::Own },
        lenient: true,
        hash_key: job.settings.hash_key()?,
        output: Arc::new(state.shape.clone().unwrap_or_default().output),
        tables,
    })
}
