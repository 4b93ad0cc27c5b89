//! The SQL that lets a role with no other privilege run the pipeline.

use postgres_protocol::escape::escape_identifier;

use super::access::Access;
use super::server::Facts;
use super::tables::Selection;
use crate::config::Settings;
use crate::error::{Error, Printable, Result};
use crate::postgres::connect::Sql;
use crate::postgres::server;
use crate::shape::{Feed, Rules};

#[derive(Default)]
struct Script(Vec<String>);

impl Script {
    /// A line break in a name must not end the comment.
    fn comment(&mut self, text: impl ToString) {
        self.0.push(format!("-- {}", Printable(&text.to_string())));
    }

    fn section(&mut self, title: &str, statements: Vec<String>) {
        if !statements.is_empty() {
            self.0.push(String::new());
            self.comment(title);
            self.0.extend(statements.into_iter().map(|statement| statement + ";"));
        }
    }
}

/// What is still missing for `role`, or for the role that connects. Whatever takes a restart or a
/// choice is only a comment.
pub async fn script(settings: &Settings, role: Option<&str>) -> Result<String> {
    let (name, options, rules) = (settings.name()?, settings.options()?, settings.rules(false)?);
    let sql = settings.connector(&format!("check {name}"))?.connect_unhurried().await?;
    let facts = Facts::read(&sql, &settings.slot()?).await?;
    let (selection, publish) = select(&sql, &rules, &options.publications).await?;
    let role = role.unwrap_or(&facts.role);
    let access = Access::read(&sql, role, &selection).await?;

    let mut script = Script::default();
    let database = &facts.database;
    script.comment(format!("What role {role} still needs to run walfeed's pipeline {name}."));
    script.comment(format!(
        "Run it in database {database}, as a superuser or a managed service's admin user."
    ));
    let unfit = selection.scope.refused.values().map(|refusal| refusal.error.clone());
    let missing = selection.scope.check_names(&rules, &selection.catalog).err();
    for error in server::check(&sql).await.err().into_iter().chain(missing).chain(unfit) {
        script.comment(format!("Not done here: {error}"));
    }

    let (role, database) = (escape_identifier(role), escape_identifier(database));
    let create = (!access.exists).then(|| format!("CREATE ROLE {role} LOGIN"));
    script
        .section("Give it a password afterwards, with psql's \\password.", Vec::from_iter(create));
    let connect =
        (!access.connects).then(|| format!("GRANT CONNECT ON DATABASE {database} TO {role}"));
    let replicate = (!access.replicates).then(|| match access.on_rds {
        true => format!("GRANT rds_replication TO {role}"),
        false => format!("ALTER ROLE {role} REPLICATION"),
    });
    script.section("To stream.", connect.into_iter().chain(replicate).collect());
    if publish {
        let statements = access.publishing(&selection, facts.slot.is_some());
        script.section("To publish the tables, which the role then need not own.", statements);
    }
    if settings.reads_tables() {
        let grants = access.reading(&selection).into_iter().flat_map(|lack| lack.sql);
        script.section("To read the tables, for snapshots and `walfeed verify`.", grants.collect());
    }
    Ok(script.0.join("\n"))
}

/// The tables, and whether the script is to publish them. A given publication is never altered,
/// but one that is missing is made as walfeed would make its own.
async fn select(sql: &Sql, rules: &Rules, publications: &[String]) -> Result<(Selection, bool)> {
    let selection = Selection::read(sql, rules, publications).await?;
    let missing = selection.missing_publications().next().cloned();
    let Some(name) = missing.filter(|_| rules.feed == Feed::Publications) else {
        return Ok((selection, rules.feed == Feed::Own));
    };
    if rules.include.is_empty() || publications.len() > 1 || !rules.insert_only.is_empty() {
        return Err(Error::operator(format!("there is no publication {name} in this database")).with_fix(
            "to have the script create it, give it alone, with --table and without --insert-only",
        ));
    }
    let rules = Rules { feed: Feed::Own, ..rules.clone() };
    Ok((Selection::read(sql, &rules, publications).await?, true))
}
