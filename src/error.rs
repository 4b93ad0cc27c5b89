//! The one error type: what failed, what to do about it, and how the pipeline reacts.

use std::fmt;

use crate::checkpoint::Remedy;

/// A result whose error is walfeed's own.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How the pipeline reacts to an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The command line or the configuration is wrong. The process exits with code 2.
    Usage,
    /// It may pass by itself, so it is retried with backoff, without end.
    Transient,
    /// Nothing failed, but something was learned that only a new attempt can use.
    Restart,
    /// Someone has to change a server or a setting.
    Operator,
    /// Going on would hide missing or altered events, until `walfeed reset` accepts that.
    Gap,
    /// A change cannot be published, now or on any retry.
    Poison,
}

/// A failure with its cause and its fix. Neither ever holds a secret.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: Kind,
    cause: String,
    fix: Option<String>,
    row: Option<String>,
    sqlstate: Option<String>,
    remedy: Option<Remedy>,
}

impl Error {
    pub fn new(kind: Kind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.into(),
            fix: None,
            row: None,
            sqlstate: None,
            remedy: None,
        }))
    }

    pub fn usage(cause: impl Into<String>) -> Self {
        Self::new(Kind::Usage, cause)
    }

    pub fn transient(cause: impl Into<String>) -> Self {
        Self::new(Kind::Transient, cause)
    }

    pub fn operator(cause: impl Into<String>) -> Self {
        Self::new(Kind::Operator, cause)
    }

    pub fn gap(cause: impl Into<String>) -> Self {
        Self::new(Kind::Gap, cause)
    }

    /// Says what to type or change next.
    pub fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.0.fix = Some(fix.into());
        self
    }

    /// Names the row at fault. It is row data, so it reaches the log and nothing else.
    pub fn with_row(mut self, key: impl Into<String>) -> Self {
        self.0.row = Some(key.into());
        self
    }

    /// Keeps PostgreSQL's error code, for callers that know what it means in their place.
    pub fn with_sqlstate(mut self, sqlstate: impl Into<String>) -> Self {
        self.0.sqlstate = Some(sqlstate.into());
        self
    }

    /// Tells `walfeed skip` and `walfeed reset` what it takes to get past this.
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts what was being done, or where, before the cause.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.cause = format!("{context}: {}", self.0.cause);
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn fix(&self) -> Option<&str> {
        self.0.fix.as_deref()
    }

    /// The cause and the fix, without the row: fit for HTTP and the state topic.
    pub fn public(&self) -> String {
        self.fix().map_or(self.cause().into(), |fix| format!("{}. Fix: {fix}", self.cause()))
    }

    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.remedy.as_ref()
    }

    pub fn sqlstate(&self) -> Option<&str> {
        self.0.sqlstate.as_deref()
    }
}

/// One line, with control characters escaped: names from a database must not forge log lines.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Printable(self.cause().trim_end_matches('.')))?;
        if let Some(row) = &self.0.row {
            write!(f, " (key {})", Printable(row))?;
        }
        match self.fix() {
            Some(fix) => write!(f, ". Fix: {}", Printable(fix)),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Shows text from outside with its control characters escaped.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") }
        })
    }
}
