//! The plan for rows that are read from a table. It is made as the stream's plans are, so both
//! give the same keys and values.

use crate::change::Relation;
use crate::change::catalog::Attribute;
use crate::error::Result;
use crate::postgres::connect::Sql;
use crate::postgres::types::Types;
use crate::shape::{Known, Plan, Rules, Target};

pub async fn table_plan(
    sql: &Sql,
    types: &mut Types,
    rules: &Rules,
    target: &Target,
) -> Result<Plan> {
    let columns: Vec<_> = target.columns.iter().map(Attribute::column).collect();
    let planned = types.describe(sql, rules, &columns, &target.columns).await?;
    let (oid, name) = (Some(target.oid), target.name.clone());
    let relation = Relation { oid, name, identity: None, columns: columns.clone(), partial: false };
    let known = Known { target: Some(target), ..Known::default() };
    Plan::new(rules, (&relation, &known), columns, planned)
}
