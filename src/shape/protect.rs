//! Applies the masks to a plan.

use super::fit::mask_misfit;
use super::mask::Mask;
use super::plan::{Known, Plan, PlannedColumn};
use super::rules::Rules;
use crate::change::{Declared, Relation, SqlType, TableName, ValueKind};
use crate::error::{Error, Kind, Result};

const TEXT: u32 = 25;
/// `text`, `char` and `varchar`.
const CHARACTER_TYPES: [u32; 3] = [TEXT, 1042, 1043];

impl Plan {
    pub(super) fn protect(
        &mut self,
        rules: &Rules,
        (relation, known): (&Relation, &Known<'_>),
    ) -> Result<()> {
        let today = known.target.map(|target| target.masks.clone()).unwrap_or_default();
        let masks = today.with(&rules.tables, [&self.table, &relation.name]);
        self.masks = self.columns.iter().map(|column| masks.of(&column.name)).collect();
        for &index in &self.key {
            check_key(rules, (&self.table, &self.columns[index].name), self.masks[index].as_ref())
                .map_err(|error| error.with_kind(Kind::Poison))?;
        }
        for &index in self.routing.iter().filter(|_| !rules.lenient) {
            let (name, mask) = (&self.columns[index].name, self.masks[index].as_ref());
            if let Some((cause, fix)) = mask_misfit(&self.table, name, mask) {
                return Err(Error::new(Kind::Poison, cause).with_fix(fix));
            }
        }
        self.published.retain(|&index| self.masks[index] != Some(Mask::Exclude));
        for (column, mask) in self.columns.iter_mut().zip(&self.masks) {
            mask.iter().for_each(|_| make_text(column));
        }
        Ok(())
    }

    /// For a key's definition: another hash key makes other record keys.
    pub fn hashed_with(&self, index: usize) -> Option<String> {
        let key = self.hash_key.as_ref().filter(|_| self.masks[index] == Some(Mask::Hash))?;
        Some(format!("hashed with key {}", key.fingerprint))
    }
}

/// Only a whole hash keeps a key's values apart.
pub(super) fn check_key(
    rules: &Rules,
    (table, column): (&TableName, &str),
    mask: Option<&Mask>,
) -> Result<()> {
    let other = format!("set key under [table.\"{table}\"] to other columns");
    let (cause, fix) = match mask.filter(|_| !rules.lenient) {
        Some(Mask::Hash) if rules.hash_key.as_ref().is_some_and(|key| key.is_debeziums()) => (
            "has one of Debezium's hashes, which may be cut short, and which it leaves out of keys"
                .into(),
            format!("leave out hash_algorithm, or {other}"),
        ),
        Some(Mask::Hash) | None => return Ok(()),
        Some(mask) => (
            format!("is {}, so different rows would get the same key", mask.participle()),
            format!("publish it, or hash it, or {other}"),
        ),
    };
    Err(Error::operator(format!("the key column {column} of table {table} {cause}")).with_fix(fix))
}

fn make_text(column: &mut PlannedColumn) {
    if !CHARACTER_TYPES.contains(&column.declared.sql_type.oid) {
        let sql_type = SqlType { oid: TEXT, name: "text".into(), ..SqlType::default() };
        let not_null = column.declared.not_null;
        column.declared = Declared { sql_type, not_null, ..Declared::default() };
        column.kind = ValueKind::Text;
    }
}
