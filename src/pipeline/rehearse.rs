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
    let (mut types, mut errors) = (Types::default(), Vec::new());
    for target in scope.targets.values().filter(has_options) {
        errors.extend(Layout::new("", table_plan(sql, &mut types, rules, target).await?).err());
    }
    Ok(errors)
}
