//! A role that owns nothing: what it is told, and the SQL that lets it run.

use postgres_protocol::escape::escape_identifier;

use super::*;

/// Names that need every kind of quoting, a partitioned table, and row security.
const TABLES: &str = r#"
    CREATE TABLE kites (id int PRIMARY KEY);
    CREATE TABLE tides (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE tides_all PARTITION OF tides DEFAULT;
    CREATE SCHEMA "Sea; Side";
    CREATE TABLE "Sea; Side"."o'""dd\ :name" (id int PRIMARY KEY);
    ALTER TABLE kites ENABLE ROW LEVEL SECURITY;
    INSERT INTO kites VALUES (1);
    INSERT INTO tides VALUES (1)"#;

fn url_as(pipeline: &Pipeline, role: &str) -> String {
    let (port, database) = (pipeline.db.postgres().port(), pipeline.db.name());
    format!("host=127.0.0.1 port={port} dbname={database} user='{role}'")
}

/// Gives the script to psql as a superuser.
fn run_script(pipeline: &Pipeline, script: &str) {
    let postgres = pipeline.db.postgres();
    let path = postgres.socket_dir().join(format!("{}.sql", pipeline.name));
    std::fs::write(&path, script).unwrap();
    let mut psql = postgres.tool("psql");
    Process::run(
        psql.args([&pipeline.db.superuser_url(), "-v", "ON_ERROR_STOP=1", "-f"]).arg(path),
    );
}

#[test]
fn each_missing_privilege_is_named_and_its_fix_works() {
    let (pipeline, role) = (Pipeline::new(), unique_name("Plain \"role\""));
    let (admin, quoted) = (pipeline.db.superuser(), escape_identifier(&role));
    pipeline.db.execute(TABLES);
    admin.execute(&format!("CREATE ROLE {quoted} LOGIN; GRANT SELECT (id) ON tides TO {quoted}"));
    let url = url_as(&pipeline, &role);
    let flags = ["--postgres", &url, "--table", "*.*", "--snapshot", "initial"];

    let report = check(&pipeline, &flags);

    assert_eq!(
        report.failures(),
        ["replication", "publications", "snapshots", "snapshots", "snapshots"]
    );
    assert!(report.has("failure", "replication", "may not").advises("rds_replication"));
    report.has("failure", "publications", "lacks CREATE");
    report.has("failure", "publications", "does not own");
    report.has("failure", "snapshots", "USAGE on schema Sea; Side");
    report.has("failure", "snapshots", "row security on public.kites");
    assert_eq!(report.has("failure", "snapshots", "lacks SELECT").sql.len(), 2, "columns suffice");
    let report_without = check(&pipeline, &[&flags[..4], &["--snapshot", "never"]].concat());
    assert_eq!(report_without.failures(), ["replication", "publications"]);
    let files = Scratch::new("reread");
    files.write("walfeed.toml", "snapshot = 'never'\ntable.kites.reread = true");
    let config = format!("--config={}", files.join("walfeed.toml").display());
    let rereading = check(&pipeline, &[&flags[..4], &[&config]].concat());
    assert_eq!(rereading.failures(), report.failures());

    report.checks.iter().filter(|f| f.verdict == "failure").for_each(|f| f.mend(&admin));
    check(&pipeline, &flags).assert_ready();
    pipeline.catch_up(&flags);
    assert_eq!((pipeline.row_ids("kites"), pipeline.row_ids("tides")), (vec![1], vec![1]));

    // A table that comes later is added under a lock, as a run would add it.
    pipeline.db.execute("CREATE TABLE reels (id int PRIMARY KEY); INSERT INTO reels VALUES (5)");
    let report = check(&pipeline, &flags);
    let adding = report.has("failure", "publications", "public.reels");
    assert!(adding.sql[0].contains("LOCK TABLE"));
    adding.mend(&admin);
    report.has("failure", "snapshots", "public.reels").mend(&admin);
    pipeline.catch_up(&flags);
    assert_eq!(pipeline.row_ids("reels"), [5]);
}

#[test]
fn the_printed_sql_lets_a_new_role_run_the_pipeline() {
    let (pipeline, role) = (Pipeline::new(), unique_name("New \"role\""));
    pipeline.db.execute(TABLES);
    pipeline.db.execute(&format!(
        "REVOKE CONNECT ON DATABASE {} FROM PUBLIC; CREATE TABLE scraps (id int);
         CREATE UNLOGGED TABLE \"x\nDROP TABLE kites; --\" ()",
        pipeline.db.name()
    ));
    let selection = ["--table", "*.*", "--insert-only", "scraps", "--snapshot", "initial"];
    let script = || {
        let command = ["check", "--print-sql", "--role", &role, "--name", &pipeline.name];
        let command = Walfeed::command(&command).args(&["--postgres", &pipeline.db.url()]);
        command.args(&selection).exits_with(0).stdout()
    };

    run_script(&pipeline, &script());

    assert!(script().lines().all(|line| line.starts_with("--")), "nothing is left to do");
    let url = url_as(&pipeline, &role);
    let flags = [&selection[..], &["--postgres", &url]].concat();
    check(&pipeline, &flags).assert_ready();
    pipeline.catch_up(&flags);
    pipeline.db.execute("INSERT INTO kites VALUES (2); INSERT INTO scraps VALUES (3)");
    pipeline.catch_up(&flags);
    assert_eq!((pipeline.row_ids("kites"), pipeline.row_ids("scraps")), (vec![1, 2], vec![3]));
    pipeline.command_with("reset --remove --yes", &["--postgres", &url]).exits_with(0);
    assert_eq!(pipeline.db.value("SELECT count(*) FROM pg_publication"), "0");
}

#[test]
fn the_printed_sql_creates_a_given_publication_that_is_missing() {
    let pipeline = with_kites(Pipeline::new());
    let flags = ["--publication", "Our Feed", "--table", "public.*"];
    check(&pipeline, &flags).has("failure", "publications", "there is no publication Our Feed");
    pipeline.command_with("check --print-sql", &flags[..2]).fails_with(1, &["--table"]);

    run_script(
        &pipeline,
        &pipeline.command_with("check --print-sql", &flags).exits_with(0).stdout(),
    );

    check(&pipeline, &flags).assert_ready().has("ok", "tables", "1 table can");
    pipeline.db.execute("ALTER PUBLICATION \"Our Feed\" SET (publish = 'insert')");
    check(&pipeline, &flags).has("warning", "publications", "leaves out");
}
