//! `walfeed check`: it finds what would stop a run, its fixes work, and it changes nothing.

mod kafka;
mod position;
mod privileges;
mod server;
mod tables;

use serde::Deserialize;

use crate::support::*;

#[derive(Debug, Deserialize)]
pub struct Finding {
    check: String,
    verdict: String,
    message: String,
    fix: Option<String>,
    sql: Vec<String>,
}

impl Finding {
    /// Runs the statements of the fix.
    #[track_caller]
    fn mend(&self, session: &impl Sql) {
        assert!(!self.sql.is_empty(), "no SQL in {self:?}");
        self.sql.iter().for_each(|statement| session.execute(statement));
    }

    /// The statement among the choices of a fix that is in words.
    #[track_caller]
    fn statement(&self) -> &str {
        let fix = self.fix.as_deref().unwrap();
        fix[fix.find("ALTER ").expect(fix)..].split([';', '(']).next().unwrap()
    }

    pub fn advises(&self, words: &str) -> bool {
        self.fix.as_ref().is_some_and(|fix| fix.contains(words))
    }
}

#[derive(Debug, Deserialize)]
pub struct Report {
    ready: bool,
    checks: Vec<Finding>,
}

impl Report {
    /// Runs the command, and asserts that its exit code agrees with its report.
    #[track_caller]
    pub fn of(command: Invocation) -> Report {
        let mut walfeed = command.arg("--json").spawn();
        let code = walfeed.wait().code();
        let report: Report = serde_json::from_str(&walfeed.stdout()).expect("a report");
        assert_eq!(code, Some(i32::from(!report.ready)));
        assert_eq!(report.ready, report.failures().is_empty());
        report
    }

    pub fn failures(&self) -> Vec<&str> {
        let failed = self.checks.iter().filter(|finding| finding.verdict == "failure");
        failed.map(|finding| finding.check.as_str()).collect()
    }

    #[track_caller]
    pub fn has(&self, verdict: &str, check: &str, words: &str) -> &Finding {
        let is_it =
            |f: &&Finding| f.verdict == verdict && f.check == check && f.message.contains(words);
        let Some(finding) = self.checks.iter().find(is_it) else {
            panic!("no {verdict} of {check} with {words:?} in {self:#?}")
        };
        finding
    }

    #[track_caller]
    pub fn assert_ready(&self) -> &Self {
        assert!(self.ready, "{self:#?}");
        self
    }
}

/// Checks all of `public`, unless `extra` selects tables.
#[track_caller]
fn check(pipeline: &Pipeline, extra: &[&str]) -> Report {
    let selects = extra.contains(&"--table") || extra.contains(&"--publication");
    let all: &[&str] = if selects { &[] } else { &["--table", "public.*"] };
    Report::of(pipeline.command_with("check", extra).args(all))
}

fn with_kites(pipeline: Pipeline) -> Pipeline {
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    pipeline
}

#[test]
fn a_check_before_the_first_run_passes_and_leaves_nothing_behind() {
    let pipeline = with_kites(Pipeline::on(Postgres::private().database(), &Kafka::shared()));

    let extra = ["--table", "kites", "--message-prefix", "memo"];
    let text = pipeline.command_with("check", &extra).exits_with(0).stdout();

    for line in [
        "ok       wal_level     logical",
        "ok       topics        0 found, 2 can be created",
        "warning  wal-retention max_slot_wal_keep_size is unlimited",
        "0 failures, 1 warning",
    ] {
        assert!(text.contains(line), "{line:?} is not in {text}");
    }
    assert!(pipeline.db.slots().is_empty());
    assert_eq!(pipeline.db.value("SELECT count(*) FROM pg_publication"), "0");
    assert!(!pipeline.kafka.topics().iter().any(|topic| topic.contains(&pipeline.name)));
}

#[test]
fn checks_beside_a_busy_pipeline_pass_and_do_not_disturb_it() {
    let pipeline = with_kites(Pipeline::new());
    let walfeed = pipeline.start(&[]);
    let reader = pipeline.db.slot_column(&pipeline.slot(), "active_pid");

    let rows = std::thread::scope(|scope| {
        let checks = scope.spawn(|| {
            for _ in 0..4 {
                check(&pipeline, &[]).assert_ready().has("ok", "slot", "the pipeline is running");
            }
        });
        let (session, mut rows) = (pipeline.db.session(), 0);
        while !checks.is_finished() {
            rows += 1;
            session.execute(&format!("INSERT INTO kites SELECT {rows} FROM pg_sleep(0.005)"));
        }
        rows
    });
    pipeline.add_kite(rows + 1);

    pipeline.wait_for_row_ids("kites", &Vec::from_iter(1..=rows + 1));
    assert_eq!(walfeed.log().matches("streaming from").count(), 1, "{}", walfeed.log());
    assert_eq!(pipeline.db.slot_column(&pipeline.slot(), "active_pid"), reader);
}

#[test]
fn one_server_is_checked_while_the_other_is_down() {
    let (pipeline, nobody) = (with_kites(Pipeline::new()), free_port());

    let report = check(&pipeline, &["--postgres", &pipeline.db.url_through(nobody)]);
    assert_eq!(report.failures(), ["postgres"]);
    report.has("warning", "tables", "not checked");
    report.has("ok", "transactions", "they start");

    let broker = format!("127.0.0.1:{nobody}");
    let report = check(&pipeline, &["--kafka", &broker, "--timeout-seconds", "5"]);
    assert_eq!(report.failures(), ["kafka"]);
    report.has("warning", "slot", "not checked");
    report.has("ok", "tables", "1 table can");
}

#[test]
fn scratch_space_matters_as_much_as_the_settings_use_it() {
    let pipeline = with_kites(Pipeline::new());

    check(&pipeline, &["--scratch-dir", "absent"]).has("warning", "scratch", "cannot use absent");
    let report = check(&pipeline, &["--scratch-dir", "absent", "--plugin", "test_decoding"]);
    assert_eq!(report.failures(), ["scratch"]);
    let report = check(&pipeline, &["--streaming", "--scratch-limit-mb", "4000000000"]);
    report.assert_ready().has("warning", "scratch", "less than the limit");
}
