//! The plan for rows that are read from a table. It is made as the stream's plans are, so both
//! give the same keys and values.

use crate::change::{Column, Relation, TypeRef};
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
    let (mut columns, mut kinds) = (Vec::new(), Vec::new());
    for attribute in &target.columns {
        let type_ref = TypeRef::Oid(attribute.type_oid);
        kinds.push(types.kind(sql, &type_ref).await?);
        columns.push(Column { name: attribute.name.clone(), type_ref, in_identity: false });
    }
    let (oid, name) = (Some(target.oid), target.name.clone());
    let relation = Relation { oid, name, identity: None, columns: columns.clone(), partial: false };
    let known = Known { table: None, target: Some(target), record: None, partition: false };
    Plan::new(rules, (&relation, &known), columns, kinds)
}
