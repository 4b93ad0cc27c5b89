//! Prints events: as JSON lines, or one short line each for a person.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use super::translate::Sink;
use crate::change::{Cell, Transaction};
use crate::checkpoint::TableRecord;
use crate::encode::{self, BadValue, Document, Draft, Facts, Shown, Side, Stamp};
use crate::error::{Error, Printable, Result};
use crate::shape::{Event, Message, Op, Plan};

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    database: String,
    messages: Document,
    line: Vec<u8>,
    records: BTreeMap<u32, TableRecord>,
    failure: Option<io::Error>,
    limit: Option<u64>,
    pub printed: u64,
}

impl Printer {
    pub fn new(database: String, json: bool, limit: Option<u64>) -> Self {
        let (json, out) = (
            json || !io::stdout().is_terminal(),
            BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        );
        Self {
            out,
            json,
            messages: encode::shown_message(&database),
            database,
            line: Vec::new(),
            records: BTreeMap::new(),
            failure: None,
            limit,
            printed: 0,
        }
    }

    pub fn wants_more(&self) -> bool {
        self.failure.is_none() && Some(self.printed) != self.limit
    }

    pub fn flush(&mut self) {
        self.failure = self.failure.take().or(self.out.flush().err());
    }

    /// A reader that has left is no error.
    pub fn finish(mut self) -> Result<()> {
        self.flush();
        match self.failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            Some(error) => {
                Err(Error::operator(format!("cannot write to standard output: {error}")))
            }
            None => Ok(()),
        }
    }

    fn print(&mut self) {
        if self.wants_more() {
            self.line.push(b'\n');
            self.failure = self.out.write_all(&self.line).err();
            self.printed += 1;
        }
        self.line.clear();
    }

    fn describe(&mut self, stamp: &Stamp<'_>, verb: &str, subject: &str, detail: &[u8]) {
        let time = jiff::Timestamp::from_microsecond(stamp.transaction.time.0)
            .ok()
            .filter(|time| !time.is_zero());
        let time = time
            .unwrap_or_else(jiff::Timestamp::now)
            .to_zoned_datetime(jiff::tz::TimeZone::system());
        let (time, detail) = (time.strftime("%H:%M:%S%.3f"), String::from_utf8_lossy(detail));
        let line = format!("{time}  {verb:<8}  {}  {}", Printable(subject), Printable(&detail));
        self.line = line.trim_end().into();
    }

    fn write(
        &mut self,
        shown: &Shown,
        event: &Event<'_>,
        stamp: &Stamp<'_>,
    ) -> Result<(), BadValue> {
        let facts = Facts::new(stamp, event);
        if self.json {
            return shown.event.write(&facts, &mut self.line).map(drop);
        }
        let mut rows = Vec::new();
        if shown.rows[0].write(&facts, &mut rows)? && event.after.is_some() {
            rows.extend_from_slice(b" -> ");
        }
        shown.rows[1].write(&facts, &mut rows)?;
        let mut before: &[u8] = b"  unchanged: ";
        for &index in &shown.plan.published {
            if *facts.cell(Side::After, index) == Cell::Unchanged {
                rows.extend([before, shown.plan.columns[index].name.as_bytes()].concat());
                before = b", ";
            }
        }
        let verb = match event.op {
            Op::Create | Op::Read => "INSERT",
            Op::Update => "UPDATE",
            Op::Delete => "DELETE",
            Op::Truncate => "TRUNCATE",
            Op::Message => "MESSAGE",
        };
        self.describe(stamp, verb, &shown.plan.table.dotted(), &rows);
        Ok(())
    }
}

impl Sink for Printer {
    type Route = Shown;

    fn records(&self) -> &BTreeMap<u32, TableRecord> {
        &self.records
    }

    fn skips(&self, _: &Transaction) -> bool {
        false
    }

    async fn route(&mut self, plan: Plan) -> Result<Shown> {
        Ok(Shown::new(&self.database, plan))
    }

    async fn row(&mut self, shown: &Shown, event: &Event<'_>, stamp: &Stamp<'_>) -> Result<()> {
        self.write(shown, event, stamp).map_err(|BadValue { column, flaw }| {
            Error::operator(format!(
                "table {} at {}: the value of column {column} {flaw}",
                shown.plan.table, stamp.lsn
            ))
            .with_fix("correct the row, or leave the table out with --exclude-table")
        })?;
        self.print();
        Ok(())
    }

    async fn truncate<'s>(
        &mut self,
        shown: &Shown,
        mut stamps: impl FnMut() -> Stamp<'s>,
    ) -> Result<()> {
        self.row(shown, &Event::TRUNCATE, &stamps()).await
    }

    async fn message(&mut self, message: &Message<'_>, stamp: &Stamp<'_>) -> Result<()> {
        match self.json {
            true => {
                let mut draft = Draft::default();
                self.messages
                    .write(&Facts::of_message(stamp, message), &mut draft)
                    .expect("a message has no columns");
                self.line.extend_from_slice(draft.value().unwrap_or_default());
            }
            false => self.describe(stamp, "MESSAGE", message.prefix, message.content),
        }
        self.print();
        Ok(())
    }
}
