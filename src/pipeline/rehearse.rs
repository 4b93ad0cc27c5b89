//! Lays out the tables' records before any row needs them, to find options that cannot apply.

use crate::encode::Layout;
use crate::error::{Error, Result};
use crate::postgres::connect::Sql;
use crate::postgres::types::Types;
use crate::shape::{Rules, Scope, Target};
use crate::source::table_plan;

/// One error for each table whose options would stop the run at its first row.
pub async fn rehearse(sql: &Sql, rules: &Rules, scope: &Scope) -> Result<Vec<Error>> {
    let has_options = |target: &&Target| {
        !rules.output.routes.is_empty() || rules.tables.matching(&target.name).next().is_some()
    };
    let layouts = layouts(sql, rules, scope.targets.values().filter(has_options)).await?;
    Ok(layouts.into_iter().filter_map(Result::err).collect())
}

/// The records of each table as it is today, or why it can have none.
pub async fn layouts(
    sql: &Sql,
    rules: &Rules,
    targets: impl Iterator<Item = &Target>,
) -> Result<Vec<Result<Layout>>> {
    let (mut types, mut layouts) = (Types::default(), Vec::new());
    for target in targets {
        layouts.push(Layout::new("", table_plan(sql, &mut types, rules, target).await?));
    }
    Ok(layouts)
}
