//! `walfeed reset` changes nothing unasked, and `--remove` leaves nothing behind.

use crate::support::*;

#[test]
fn reset_says_what_is_lost_and_does_nothing_without_yes() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    assert!(pipeline.reset().stdout().contains("nothing was changed"));
    let drop = format!("SELECT pg_drop_replication_slot('{}')", pipeline.slot());
    eventually("the slot to be dropped", || pipeline.db.try_query(&drop).is_ok());

    let log = pipeline.command("reset").stdin("y\n").exits_with(2).log();
    assert!(log.contains("are lost") && log.contains("--yes"), "{log}");
    pipeline.refuses_to_run(&[], "no longer exists");
}

#[test]
fn remove_drops_slot_publications_and_state_and_keeps_the_events() {
    let pipeline = Pipeline::new().with_first_kite(&[]);
    pipeline.db.execute("CREATE PUBLICATION theirs FOR TABLE kites");
    let mut walfeed = pipeline.start(&[]);
    let remove = |flags: &str| pipeline.command_with(flags, &["--timeout-seconds", "5"]);
    assert!(remove("reset --remove --yes").exits_with(1).log().contains("is running"));
    walfeed.terminate();
    pipeline.command("reset --remove").exits_with(2);
    assert!(pipeline.db.slot_exists(&pipeline.slot()));

    pipeline.command("reset --remove --yes").exits_with(0);

    assert!(pipeline.db.slots().is_empty());
    assert_eq!(pipeline.db.column("SELECT pubname FROM pg_publication"), ["theirs"]);
    eventually("no state topic", || pipeline.kafka.partition_count(&pipeline.state_topic()) == 0);
    assert_eq!(pipeline.row_ids("kites"), [1]);
    assert!(pipeline.command("reset --yes").exits_with(1).log().contains("there is no pipeline"));
}
