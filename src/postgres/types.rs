//! Finds out what kind of value a column's type holds.

use std::collections::HashMap;

use tokio_postgres::types::Type;

use super::connect::Sql;
use crate::change::{TypeRef, ValueKind};
use crate::error::Result;

/// Looks types up as they are met. One that no longer exists travels as text.
#[derive(Debug, Default)]
pub struct Types {
    known: HashMap<TypeRef, ValueKind>,
}

impl Types {
    /// Forgets the types that were looked up by name, as a name can pass to another type.
    pub fn forget_names(&mut self) {
        self.known
            .retain(|type_ref, _| !matches!(type_ref, TypeRef::Name(name) if name.contains('.')));
    }

    pub async fn kind(&mut self, sql: &Sql, type_ref: &TypeRef) -> Result<ValueKind> {
        if let Some(kind) = self.known.get(type_ref) {
            return Ok(kind.clone());
        }
        let oid = match type_ref {
            TypeRef::Oid(oid) => Some(*oid),
            // to_regtype would need USAGE on the type's schema.
            TypeRef::Name(name) => {
                let query = "SELECT min(oid) FROM pg_type WHERE $1 IN \
                             (format_type(oid, NULL), typnamespace::regnamespace || '.' || typname)";
                sql.query_one(query, &[name]).await?.get(0)
            }
        };
        let kind = match oid {
            Some(oid) => look_up(sql, oid).await?,
            None => ValueKind::Text,
        };
        self.known.insert(type_ref.clone(), kind.clone());
        Ok(kind)
    }
}

async fn look_up(sql: &Sql, mut oid: u32) -> Result<ValueKind> {
    let query = "SELECT t.typbasetype, e.oid, e.typdelim FROM pg_type t \
                 LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typoutput = 'array_out'::regproc \
                 WHERE t.oid = $1";
    let mut delimiter = None;
    let element = loop {
        let Some(row) = sql.query_typed_opt(query, &[(&oid, Type::OID)]).await? else {
            break ValueKind::Text;
        };
        match (row.get(0), row.get::<_, Option<u32>>(1)) {
            (0u32, None) => break scalar(sql, oid).await?,
            // Elements that are arrays themselves could not be told from a further dimension.
            (0, Some(_)) if delimiter.is_some() => break ValueKind::Text,
            (0, Some(element)) => (oid, delimiter) = (element, Some(row.get::<_, i8>(2) as u8)),
            (base, _) => oid = base,
        }
    };
    Ok(match delimiter {
        Some(delimiter) => ValueKind::Array { element: Box::new(element), delimiter },
        None => element,
    })
}

async fn scalar(sql: &Sql, oid: u32) -> Result<ValueKind> {
    Ok(match Type::from_oid(oid).unwrap_or(Type::TEXT) {
        Type::BOOL => ValueKind::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => ValueKind::Integer,
        Type::FLOAT4 | Type::FLOAT8 => ValueKind::Float,
        Type::BYTEA => ValueKind::Bytes,
        Type::DATE => ValueKind::Date,
        Type::TIMESTAMP => ValueKind::Timestamp,
        Type::TIMESTAMPTZ => ValueKind::TimestampTz,
        Type::TIMETZ => ValueKind::TimeTz,
        Type::MONEY => {
            let scale: i32 = sql.query_one("SELECT scale(0::money::numeric)", &[]).await?.get(0);
            ValueKind::Money { scale: scale as usize }
        }
        _ => ValueKind::Text,
    })
}
