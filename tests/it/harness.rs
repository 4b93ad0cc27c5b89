//! The harness itself: other tests prove nothing if its faults are not real or its reader misses records.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::support::*;

/// Long enough for something on loopback to have arrived, if it was going to.
const MOMENT: Duration = Duration::from_millis(300);

#[test]
fn a_database_has_an_ordinary_owner_and_takes_its_slots_with_it() {
    let db = Postgres::shared().database_with("ENCODING 'LATIN1'");
    assert!(db.holds(
        "SELECT rolreplication AND NOT rolsuper FROM pg_roles WHERE rolname = current_user"
    ));
    assert_eq!(db.value("SHOW server_encoding"), "LATIN1");
    assert!(db.try_query("SELECT 1 / 0").unwrap_err().starts_with("22012"));

    let slot = unique_name("slot");
    db.execute(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'test_decoding')"));
    db.execute("CREATE TABLE kites (id int, name text)");
    assert_eq!(db.session().copy_in("COPY kites FROM STDIN", "1\tseñal\n"), 1);
    assert_eq!(db.column("SELECT name FROM kites"), ["señal"]);
    assert!(db.confirmed_flush_lsn(&slot) < db.current_lsn());

    let scratch = Scratch::new("reader");
    let mut reader = db.postgres().tool("pg_recvlogical");
    reader.args(["--dbname", &db.url(), "--slot", &slot, "--start", "--no-loop", "--file", "-"]);
    let _reader = Process::spawn_logged(&mut reader, &scratch.join("log"), Signal::SIGKILL);
    eventually("the slot to be in use", || db.slot_active(&slot));
    drop(db);
    assert!(!Database::new().slot_exists(&slot));
}

#[test]
fn a_cluster_comes_back_from_every_kind_of_stop() {
    let postgres =
        Postgres::builder().setting("work_mem", "7MB").hba("host all all all reject").start();
    let db = postgres.database();
    assert!(Session::try_connect(&db.url()).is_err_and(|error| error.starts_with("28000")));
    db.execute("CREATE TABLE kites AS SELECT 1 AS id");

    for stop in [Postgres::stop_fast, Postgres::stop_immediate, Postgres::kill] {
        let session = db.session();
        stop(&postgres);
        assert!(session.try_query("SELECT 1").is_err());
        postgres.start();
        assert_eq!(db.value("SELECT id || current_setting('work_mem') FROM kites"), "17MB");
    }
    assert_eq!(postgres.log().matches("automatic recovery in progress").count(), 2);

    let session = db.session();
    postgres.freeze();
    let query = std::thread::spawn(move || session.value("SELECT 1"));
    throughout(MOMENT, "a frozen backend is silent", || !query.is_finished());
    postgres.thaw();
    assert_eq!(query.join().unwrap(), "1");
}

#[test]
fn a_standby_follows_and_promotes_while_a_backup_stays_behind() {
    let primary = Postgres::private();
    let db = primary.database();
    db.execute("CREATE TABLE kites AS SELECT 1 AS id");
    let backup = primary.backup();
    let standby = primary.standby().physical_slot(&primary, "standby").start();
    db.execute("INSERT INTO kites VALUES (2)");
    standby.wait_for_replay_of(&primary);
    assert!(db.slot_active("standby"));
    primary.kill();

    let restored = backup.in_recovery().start();
    for (copy, rows) in [(standby, "3"), (restored, "2")] {
        copy.promote();
        assert_eq!(
            db.on(&copy).value("INSERT INTO kites VALUES (3); SELECT count(*) FROM kites"),
            rows
        );
        assert!(copy.value("SELECT pg_walfile_name(pg_current_wal_lsn())").starts_with("00000002"));
    }
}

#[test]
fn only_the_uncommitted_read_sees_aborted_and_open_transactions() {
    let (kafka, topic) = (Kafka::shared(), unique_name("topic"));
    assert_eq!(kafka.read(&topic), []);
    kafka.create_topic(&topic, 3, &[]);
    let producer = kafka.transactional_producer(&topic);
    let begin_with = |value: &str| {
        let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(value) });
        producer.begin_transaction().unwrap();
        producer
            .send(BaseRecord::to(&topic).partition(1).key("7").payload(value).headers(headers))
            .unwrap();
        producer.flush(PATIENCE).unwrap();
    };
    let values = |records: Vec<Record>| records.iter().map(Record::json).collect::<Vec<_>>();

    begin_with("1");
    producer.abort_transaction(PATIENCE).unwrap();
    begin_with("2");
    producer.commit_transaction(PATIENCE).unwrap();
    let [record] = &kafka.read(&topic)[..] else { panic!("expected the one committed record") };
    assert_eq!(
        (record.partition, record.key_json(), record.header("id")),
        (1, json!(7), Some("2".to_owned()))
    );

    begin_with("3");
    assert_eq!(values(kafka.read(&topic)), [2]);
    assert_eq!(values(kafka.read_uncommitted(&topic)), [1, 2, 3]);
}

#[test]
fn topics_can_be_configured_grown_and_deleted() {
    let (kafka, topic) = (Kafka::shared(), unique_name("topic"));
    kafka.create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    assert_eq!(kafka.topic_config(&topic, "cleanup.policy"), "compact");
    kafka.set_topic_configs(&topic, &[("max.message.bytes", "65536")]);
    kafka.add_partitions(&topic, 2);
    assert_eq!(kafka.partition_count(&topic), 2);
    kafka.produce(&topic, 1, Some(b"7"), None);
    assert!(kafka.wait_for(&topic, 1)[0].is_tombstone());
    assert!(kafka.topics().contains(&topic));
    kafka.delete_topic(&topic);
    assert!(!kafka.topics().contains(&topic));
}

#[test]
fn a_broker_can_be_cut_off_frozen_and_killed() {
    let (kafka, topic) = (Kafka::exclusive(), unique_name("topic"));
    kafka.create_topic(&topic, 1, &[]);
    kafka.produce(&topic, 0, None, Some(b"1"));
    let client: BaseConsumer =
        kafka.client_config().set("bootstrap.servers", kafka.bootstrap()).create().unwrap();
    let answers = || client.fetch_watermarks(&topic, 0, MOMENT).is_ok();
    eventually("an answer through the proxy", answers);

    kafka.proxy().black_hole();
    assert!(!answers());
    assert_eq!(kafka.read(&topic).len(), 1, "the harness goes around the proxy");
    kafka.proxy().restore();
    eventually("an answer through the restored proxy", answers);

    kafka.freeze();
    assert!(!answers());
    kafka.thaw();
    eventually("an answer from the thawed broker", answers);

    kafka.kill();
    kafka.start();
    assert_eq!(kafka.read(&topic).len(), 1);
}

#[test]
fn the_proxy_rewrites_black_holes_cuts_and_refuses() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::to(listener.local_addr().unwrap().port());
    proxy.intercept(|_, direction| {
        move |chunk: &mut Vec<u8>| {
            if direction == Direction::ToServer {
                chunk.make_ascii_uppercase();
            }
        }
    });
    let connect = || TcpStream::connect(("127.0.0.1", proxy.port()));
    let receive = |mut socket: &TcpStream, limit| {
        let mut buffer = [0; 8];
        socket.set_read_timeout(Some(limit)).unwrap();
        socket.read(&mut buffer).ok().map(|length| buffer[..length].to_vec())
    };
    let mut client = connect().unwrap();
    let (server, _) = listener.accept().unwrap();

    proxy.black_hole();
    client.write_all(b"a").unwrap();
    assert_eq!(receive(&server, MOMENT), None);
    proxy.restore();
    assert_eq!(receive(&server, PATIENCE).unwrap(), b"A");

    proxy.refuse();
    assert!(connect().is_err());
    proxy.cut();
    assert_eq!(receive(&client, PATIENCE).unwrap(), b"");
    assert_eq!(receive(&server, PATIENCE).unwrap(), b"");

    proxy.restore();
    let client = connect().unwrap();
    listener.accept().unwrap().0.write_all(b"b").unwrap();
    assert_eq!(receive(&client, PATIENCE).unwrap(), b"b");
}

/// Runs itself as a second process, which freezes a server and is then killed.
#[test]
fn a_frozen_server_and_its_files_do_not_outlive_a_killed_test() {
    if let Some(report) = std::env::var_os("HARNESS_REPORT") {
        let postgres = Postgres::private();
        let session = postgres.session();
        let backend = session.value("SELECT pg_backend_pid()");
        postgres.freeze();
        std::fs::write(report, format!("/proc/{backend}/cwd\n{}", postgres.data_dir().display()))
            .unwrap();
        nix::sys::signal::raise(Signal::SIGKILL).unwrap();
    }
    let scratch = Scratch::new("victim");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("do_not_outlive_a_killed_test").env("HARNESS_REPORT", scratch.join("report"));
    Process::spawn_logged(&mut command, &scratch.join("log"), Signal::SIGKILL).wait(PATIENCE);

    let report = scratch.read("report");
    let (backend, files) =
        report.split_once('\n').unwrap_or_else(|| panic!("{}", scratch.read("log")));
    eventually("the backend and the files to go", || {
        std::fs::read_link(backend).is_err() && !Path::new(files).exists()
    });
}

fn record(partition: i32, key: Option<&str>, event: Value) -> Record {
    let (key, value) = (key.map(Vec::from), Some(event.to_string().into_bytes()));
    Record { partition, offset: 0, timestamp: 0, key, value, headers: Vec::new() }
}

#[test]
fn a_replay_keeps_unchanged_values_and_truncates_one_partition_at_a_time() {
    let rows = replay(&[
        record(0, Some("1"), json!({"id": "1", "op": "c", "after": {"n": 1}})),
        record(0, None, json!({"id": "2", "op": "t"})),
        record(0, Some("2"), json!({"id": "3", "op": "c", "after": {"n": 1, "body": "long"}})),
        record(
            0,
            Some("2"),
            json!({"id": "4", "op": "u", "after": {"n": 2}, "unchanged": ["body"]}),
        ),
        record(1, None, json!({"id": "2", "op": "t"})),
        record(1, None, json!({"id": "5", "op": "c", "after": {"n": 3}})),
        record(1, None, json!({"id": "6", "op": "c", "after": {"n": 3}})),
        record(1, None, json!({"id": "7", "op": "d", "before": {"n": 3}})),
    ]);
    assert_eq!(json!(rows), json!({"2": {"n": 2, "body": "long"}, "6": {"n": 3}}));
}

#[test]
#[should_panic(expected = "a repeated id")]
fn a_replay_notices_a_repeat() {
    replay(&[0, 1].map(|partition| record(partition, Some("1"), json!({"id": "1", "op": "d"}))));
}

#[test]
#[should_panic(expected = "does not rise")]
fn a_replay_notices_disorder() {
    replay(&["2", "1"].map(|id| record(0, Some("1"), json!({"id": id, "op": "d"}))));
}
