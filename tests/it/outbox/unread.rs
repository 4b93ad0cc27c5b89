//! Nothing reads an outbox: its consumers would act on its events twice.

use super::*;

const SAID: &str = "is an outbox, which is never read";

#[test]
fn no_snapshot_backfill_or_repair_reads_an_outbox() {
    let pipeline = Pipeline::new();
    let (db, config) = (&pipeline.db, format!("tables = ['*']\n{SECTION}"));
    db.execute(&format!(
        "{TABLE}; CREATE TABLE kites (id int PRIMARY KEY); INSERT INTO kites VALUES (1)"
    ));
    db.execute("INSERT INTO outbox VALUES (1, 'a', 'k', 'before the start')");
    assert!(catch_up(&pipeline, &config).exits_with(0).log().contains(SAID));

    db.execute("CREATE TABLE later (LIKE outbox INCLUDING ALL); INSERT INTO later TABLE outbox");
    let config = format!("{config}{}", SECTION.replace("table.outbox", "table.later"));
    db.execute("INSERT INTO outbox VALUES (2, 'a', 'k', 'streamed')");
    pipeline.command("snapshot --table outbox").fails_with(2, &[SAID]);
    assert!(pipeline.command("snapshot --table *").exits_with(0).log().contains(SAID));
    assert!(catch_up(&pipeline, &config).exits_with(0).log().contains(&format!("later {SAID}")));
    assert_eq!(pipeline.row_ids("kites"), [1, 1]);

    pipeline.command("verify --table outbox --repair").fails_with(2, &[SAID]);
    let verified = pipeline.command("verify --repair").exits_with(0);
    assert!(verified.log().contains(SAID) && verified.stdout().lines().count() == 1);

    eventually("the slot to be free", || !db.slot_active(&pipeline.slot()));
    db.execute(&format!("SELECT pg_drop_replication_slot('{}')", pipeline.slot()));
    db.execute(
        "INSERT INTO outbox VALUES (3, 'a', 'k', 'in the gap'); INSERT INTO kites VALUES (2)",
    );
    let reset = pipeline.reset();
    assert!((reset.stdout() + &reset.log()).contains("An outbox is never mended"));
    catch_up(&pipeline, &config).exits_with(0);
    assert_eq!(pipeline.row_ids("kites"), [1, 1, 2]);

    // A read that was asked for before its table became an outbox.
    db.execute("ALTER TABLE kites ADD payload text DEFAULT 'asked for'");
    pipeline.command("snapshot --table kites").exits_with(0);
    let config = format!("{config}[table.kites.outbox]\ntopic = '{{prefix}}.a'\nkey = ''");
    catch_up(&pipeline, &config).exits_with(0);

    assert_eq!(payloads(&pipeline, "a"), ["streamed"]);
    assert_eq!(pipeline.row_ids("kites"), [1, 1, 2]);
}

#[test]
fn an_outbox_may_lose_its_key_but_one_that_is_replaced_is_a_gap() {
    let pipeline = Pipeline::new();
    let (db, config) = (&pipeline.db, format!("tables = ['outbox']\n{SECTION}"));
    db.execute(TABLE);
    catch_up(&pipeline, &config).exits_with(0);
    db.execute("ALTER TABLE outbox DROP CONSTRAINT outbox_pkey; INSERT INTO outbox VALUES (1, 'a', 'k', 'one')");
    catch_up(&pipeline, &config).exits_with(0);
    db.execute("INSERT INTO outbox VALUES (2, 'a', 'k', 'two'); DELETE FROM outbox");
    catch_up(&pipeline, &config).exits_with(0);

    assert_eq!(payloads(&pipeline, "a"), ["one", "two"]);
    let report = configured(&pipeline, "check", &config).exits_with(0).stdout();
    assert!(report.contains("outbox public.outbox has no replica identity"), "{report}");

    db.execute(&format!("DROP TABLE outbox; {TABLE}; INSERT INTO outbox VALUES (3)"));
    catch_up(&pipeline, &config).fails_with(1, &["was replaced", "walfeed reset"]);
    pipeline.reset();
    catch_up(&pipeline, &config).exits_with(0);
}
