//! Prints events: as JSON lines, or one short line each for a person.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use super::translate::Sink;
use crate::change::{Cell, Transaction};
use crate::checkpoint::TableRecord;
use crate::encode::{self, BadValue, Layout, Stamp};
use crate::error::{Error, Printable, Result};
use crate::shape::{Event, Message, Op};

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    database: String,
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
        layout: &Layout,
        event: &Event<'_>,
        stamp: &Stamp<'_>,
    ) -> Result<(), BadValue> {
        if self.json {
            return layout.write_event(event, stamp, &mut self.line);
        }
        let mut rows = Vec::new();
        for row in [event.before, event.after].into_iter().flatten() {
            rows.extend_from_slice(if rows.is_empty() { b"" } else { b" -> " });
            layout.write_row(Some(row), &mut rows)?;
        }
        let mut before: &[u8] = b"  unchanged: ";
        for (column, cell) in layout.plan.columns.iter().zip(event.after.unwrap_or_default()) {
            if *cell == Cell::Unchanged {
                rows.extend([before, column.name.as_bytes()].concat());
                before = b", ";
            }
        }
        let verb = match event.op {
            Op::Create | Op::Read => "INSERT",
            Op::Update => "UPDATE",
            Op::Delete => "DELETE",
            Op::Truncate => "TRUNCATE",
        };
        self.describe(stamp, verb, &layout.plan.table.dotted(), &rows);
        Ok(())
    }
}

impl Sink for Printer {
    type Route = Layout;

    fn records(&self) -> &BTreeMap<u32, TableRecord> {
        &self.records
    }

    fn skips(&self, _: &Transaction) -> bool {
        false
    }

    async fn route(&mut self, layout: Layout) -> Result<Layout> {
        Ok(layout)
    }

    async fn row(&mut self, layout: &Layout, event: &Event<'_>, stamp: &Stamp<'_>) -> Result<()> {
        self.write(layout, event, stamp).map_err(|BadValue { column, flaw }| {
            Error::operator(format!(
                "table {} at {}: the value of column {column} {flaw}",
                layout.plan.table, stamp.lsn
            ))
            .with_fix("correct the row, or leave the table out with --exclude-table")
        })?;
        self.print();
        Ok(())
    }

    async fn truncate<'s>(
        &mut self,
        layout: &Layout,
        mut stamps: impl FnMut() -> Stamp<'s>,
    ) -> Result<()> {
        self.row(layout, &Event::TRUNCATE, &stamps()).await
    }

    async fn message(&mut self, message: &Message<'_>, stamp: &Stamp<'_>) -> Result<()> {
        match self.json {
            true => encode::write_message(
                &self.database,
                stamp,
                message,
                &mut Vec::new(),
                &mut self.line,
            ),
            false => self.describe(stamp, "MESSAGE", message.prefix, message.content),
        }
        self.print();
        Ok(())
    }
}
