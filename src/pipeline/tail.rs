//! `walfeed tail`: the stream of a temporary slot, printed.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::Duration;

use super::Shutdown;
use super::planner::Planner;
use super::seat::{silent, while_talking};
use super::translate::{Sink, Translator};
use crate::change::{Cell, Transaction};
use crate::checkpoint::{Progress, TableRecord, Tracker};
use crate::config::Settings;
use crate::encode::{self, BadValue, Layout, Stamp};
use crate::error::{Error, Printable, Result};
use crate::postgres::connect::Sql;
use crate::postgres::session::Connector;
use crate::postgres::slot::Purpose;
use crate::postgres::{server, slot};
use crate::shape::{Event, Message, Op};
use crate::source::Stream;

pub async fn run(settings: &Settings, json: bool, shutdown: &Shutdown) -> Result<()> {
    let connector = settings.connector("tail")?;
    let work = async {
        let sql = connector.connect().await?;
        // Nothing can keep a session alive while a pager blocks the output.
        sql.batch_execute("SET idle_session_timeout = 0").await?;
        while_talking(connector.timeout, &sql, follow(settings, &connector, &sql, json)).await
    };
    shutdown.unless(work).await.unwrap_or(Ok(()))
}

async fn follow(settings: &Settings, connector: &Connector, sql: &Sql, json: bool) -> Result<()> {
    let (rules, options) = (settings.rules(true)?, settings.options()?);
    server::check(sql).await?;
    let planner = Planner::new(sql, &rules, &options.publications, connector.timeout).await?;
    planner.check_publications()?;
    planner.scope.check_names(&rules, &planner.catalog)?;
    let mut replication = connector.replicate(sql).await?;
    let name = format!("walfeed_tail_{}", replication.pid());
    let database = server::history(sql, &mut replication, &name).await?.source.database;
    let start = slot::create(sql, &mut replication, (&name, options.plugin), Purpose::Watch)
        .await?
        .position;
    let tracker = Tracker::new(Progress::starting_at(start), start, options.clone());
    let stream = Stream::open(
        replication,
        (&name, tracker.start()),
        (&options, sql.version()),
        settings.scratch(),
    )
    .await?;
    tracing::info!("streaming from {start} on {}", sql.server());

    let mut translator =
        Translator::new(settings, (stream, tracker), planner, (&options, &database));
    let mut printer = Printer::new(database, json);
    while printer.failure.is_none() {
        while let Some(step) = translator.stream.step()?.filter(|_| printer.failure.is_none()) {
            translator.take(step, &mut printer).await?;
        }
        printer.failure = printer.failure.or(printer.out.flush().err());
        // What is printed is done with.
        translator.stream.confirm(translator.tracker.seal(None).acknowledged());
        translator.stream.wait(Duration::from_secs(1)).await?;
        if translator.stream.silence() > connector.timeout * 4 {
            return Err(silent(sql, connector.timeout * 4));
        }
    }
    match printer.failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => Err(Error::operator(format!("cannot write to standard output: {error}"))),
        None => Ok(()),
    }
}

/// Prints events: as JSON lines, or one short line each for a person.
struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    database: String,
    line: Vec<u8>,
    records: BTreeMap<u32, TableRecord>,
    failure: Option<io::Error>,
}

impl Printer {
    fn new(database: String, json: bool) -> Self {
        let (json, out) = (
            json || !io::stdout().is_terminal(),
            BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        );
        Self { out, json, database, line: Vec::new(), records: BTreeMap::new(), failure: None }
    }

    fn print(&mut self) {
        self.line.push(b'\n');
        self.failure = self.failure.take().or(self.out.write_all(&self.line).err());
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
