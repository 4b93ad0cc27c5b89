//! `walfeed tail`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::support::*;

fn command(db: &Database, extra: &[&str]) -> Invocation {
    Walfeed::command(&["tail", "--postgres", &db.url()]).args(extra)
}

fn started(mut walfeed: Walfeed) -> Walfeed {
    walfeed.wait_for_log("streaming from");
    walfeed
}

fn wait_for_events(walfeed: &Walfeed, count: usize) -> Vec<Value> {
    let events = eventually("tail to print", || {
        Some(walfeed.json_lines()).filter(|events| events.len() >= count)
    });
    events
        .iter()
        .map(|it| json!([it["op"], it["source"]["table"], it["before"], it["after"]]))
        .collect()
}

/// Reads `count` lines, and closes the reading end.
fn read_lines(from: OwnedFd, count: usize) -> Vec<String> {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        let read =
            BufReader::new(File::from(from)).lines().take(count).map(Result::unwrap).collect();
        sender.send(read)
    });
    lines.recv_timeout(PATIENCE).expect("tail to print")
}

#[test]
fn it_prints_json_lines_of_any_table_and_leaves_nothing_behind() {
    let db = Database::new();
    db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    let mut walfeed = started(command(&db, &[]).spawn());

    db.execute("INSERT INTO kites VALUES (1)");
    db.execute("CREATE TABLE scraps (n int); INSERT INTO scraps VALUES (1)");
    db.execute("UPDATE scraps SET n = 2; DELETE FROM scraps; TRUNCATE kites");

    assert_eq!(
        wait_for_events(&walfeed, 5),
        [
            json!(["c", "kites", null, {"id": 1}]),
            json!(["c", "scraps", null, {"n": 1}]),
            json!(["u", "scraps", null, {"n": 2}]),
            json!(["d", "scraps", {}, null]),
            json!(["t", "kites", null, null]),
        ]
    );
    assert_eq!(db.value("SELECT count(*) FROM pg_publication"), "0");
    assert_eq!(db.slots().len(), 1);
    walfeed.kill();
    eventually("the slot to go", || db.slots().is_empty());
}

#[test]
fn it_shows_only_the_publication_or_the_tables_that_it_is_given() {
    let db = Database::new();
    db.execute(
        "CREATE TABLE kites (id int PRIMARY KEY); CREATE TABLE reels (id int PRIMARY KEY);
         CREATE PUBLICATION toys FOR TABLE kites",
    );
    let choices = [["--publication", "toys"], ["--table", "kites"], ["--exclude-table", "reels"]];
    let tails = choices.map(|choice| command(&db, &choice).spawn()).map(started);

    db.execute("INSERT INTO reels VALUES (1); INSERT INTO kites VALUES (2)");

    for mut walfeed in tails {
        assert_eq!(wait_for_events(&walfeed, 1), [json!(["c", "kites", null, {"id": 2}])]);
        walfeed.signal(Signal::SIGINT);
        walfeed.expect_exit(0);
    }
}

#[test]
fn it_names_what_it_cannot_find() {
    let db = Database::new();
    for (extra, code, cause) in [
        (["--publication", "toys"], 1, "there is no publication toys"),
        (["--table", "kites"], 1, "there is no table public.kites"),
        (["--plugin", "pgoutput"], 2, "pgoutput needs a publication"),
    ] {
        let log = command(&db, &extra).exits_with(code).log();
        assert!(log.contains(cause), "{log}");
    }
}

#[test]
fn on_a_terminal_each_change_is_one_readable_line() {
    let db = Database::new();
    db.execute(
        "CREATE TABLE kites (id int PRIMARY KEY, tag text, body text);
         ALTER TABLE kites ALTER body SET STORAGE EXTERNAL;
         INSERT INTO kites VALUES (1, 'red', repeat('q', 9000))",
    );
    let terminal = nix::pty::openpty(None, None).unwrap();
    let _walfeed = started(command(&db, &["--message-prefix", "memo"]).spawn_into(terminal.slave));

    db.execute(
        r"UPDATE kites SET tag = 'é'; DELETE FROM kites; INSERT INTO kites VALUES (2, E'a\nb');
          TRUNCATE kites; SELECT pg_logical_emit_message(true, 'memo', E'\x1b[2J')",
    );

    let lines = read_lines(terminal.master, 5);
    let (times, rest): (Vec<_>, Vec<_>) =
        lines.iter().map(|line| line.split_once("  ").unwrap()).unzip();
    assert!(times.iter().all(|time| time.parse::<jiff::civil::Time>().is_ok()), "{times:?}");
    assert_eq!(
        rest,
        [
            r#"UPDATE    public.kites  {"id":1,"tag":"é"}  unchanged: body"#,
            r#"DELETE    public.kites  {"id":1}"#,
            r#"INSERT    public.kites  {"id":2,"tag":"a\nb","body":null}"#,
            r#"TRUNCATE  public.kites"#,
            r#"MESSAGE   memo  \u{1b}[2J"#,
        ]
    );
}

#[test]
fn it_ends_quietly_when_its_reader_has_left() {
    let db = Database::new();
    db.execute("CREATE TABLE kites (id serial PRIMARY KEY)");
    let (reader, writer) = std::io::pipe().unwrap();
    let mut walfeed = started(command(&db, &[]).spawn_into(writer));
    db.execute("INSERT INTO kites DEFAULT VALUES");
    assert_eq!(read_lines(reader.into(), 1)[0].parse::<Value>().unwrap()["after"]["id"], 1);
    let log = walfeed.log();

    eventually("tail to end", || {
        db.execute("INSERT INTO kites DEFAULT VALUES");
        !walfeed.is_running()
    });

    walfeed.expect_exit(0);
    assert_eq!(walfeed.log(), log);
    eventually("the slot to go", || db.slots().is_empty());
}
