//! Rows and the changes to them. They borrow from the buffer they were read into.

use std::borrow::Cow;
use std::sync::Arc;

use super::Relation;

/// What the server said about one column of one row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cell<'a> {
    /// The value in PostgreSQL's text form.
    Text(Cow<'a, [u8]>),
    Null,
    /// A large value that an update left alone, and that the server did not send again.
    Unchanged,
    /// A column of an old row that the server did not send.
    Absent,
}

impl Cell<'_> {
    /// Whether the cell tells the column's value, be that null.
    pub fn is_known(&self) -> bool {
        matches!(self, Cell::Text(_) | Cell::Null)
    }

    /// The value, unless it is null or not UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        let Cell::Text(text) = self else { return None };
        str::from_utf8(text).ok()
    }

    pub fn to_owned(&self) -> Cell<'static> {
        match self {
            Cell::Text(text) => Cell::Text(Cow::Owned(text.to_vec())),
            Cell::Null => Cell::Null,
            Cell::Unchanged => Cell::Unchanged,
            Cell::Absent => Cell::Absent,
        }
    }
}

/// One cell for each column of a relation, in its order.
pub type Row<'a> = Vec<Cell<'a>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change<'a> {
    Insert {
        relation: Arc<Relation>,
        new: Row<'a>,
    },
    /// The old row comes only if the replica identity is FULL, or its columns changed or are large.
    Update {
        relation: Arc<Relation>,
        old: Option<Row<'a>>,
        new: Row<'a>,
    },
    Delete {
        relation: Arc<Relation>,
        old: Row<'a>,
    },
    Truncate {
        relations: Vec<Arc<Relation>>,
    },
    Message {
        transactional: bool,
        prefix: &'a [u8],
        content: &'a [u8],
    },
}
