//! Rows without their envelope.

use super::*;

#[test]
fn a_flat_row_has_its_id_in_a_header_and_deletes_as_asked() {
    let mut both = BothPlugins::new();
    let tables = ["plain", "marked", "kept"];
    tables.iter().for_each(|it| {
        both.db.execute(&format!("CREATE TABLE {it} (id int PRIMARY KEY, tag text)"))
    });
    both.configure(
        &[],
        "table.'*' = { flat = true, key_form = 'bare' }
         table.marked = { flat_deletes = 'rewrite', add_fields = ['op', 'table as from'], add_headers = ['after.tag'] }
         table.kept.flat_deletes = 'drop'",
    );
    both.catch_up();
    for it in tables {
        both.db.execute(&format!(
            "INSERT INTO {it} VALUES (1, 'a'); UPDATE {it} SET tag = NULL; DELETE FROM {it}"
        ));
    }

    both.catch_up();

    let rows = [r#"1 {"id":1,"tag":"a"}"#, r#"1 {"id":1,"tag":null}"#, "1 -"];
    for pipeline in &both.pipelines {
        let [plain, marked, kept] = tables.map(|table| pipeline.records(table));
        assert_eq!(lines(&plain), rows);
        assert_eq!(lines(&kept), rows[..2]);
        assert_eq!(
            lines(&marked),
            [
                r#"1 {"id":1,"tag":"a","__deleted":false,"__op":"c","from":"marked"}"#,
                r#"1 {"id":1,"tag":null,"__deleted":false,"__op":"u","from":"marked"}"#,
                r#"1 {"id":1,"__deleted":true,"__op":"d","from":"marked"}"#,
                "1 -",
            ]
        );
        assert_eq!(marked[0].header("__after_tag").unwrap(), "a");
        let ids: Vec<_> =
            plain.iter().map(|record| record.header("__walfeed.id").unwrap()).collect();
        assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    }
}

#[test]
fn a_flat_topic_ends_up_with_whole_rows_and_without_truncated_ones() {
    const FLAT: &str = "table.manuals.flat = true";
    let pipeline = Pipeline::new();
    pipeline.db.execute("CREATE TABLE manuals (id int PRIMARY KEY, pages int, body text)");
    catch_up(&pipeline, FLAT);
    pipeline.db.execute(&format!(
        "INSERT INTO manuals VALUES (1, 1, {LARGE}), (2, 1, ''); UPDATE manuals SET pages = 2 WHERE id = 1"
    ));

    catch_up(&pipeline, FLAT);

    let rows = pipeline.events("manuals");
    let whole = json!({"id": 1, "pages": 2, "body": rows[0]["body"]});
    assert_eq!(rows[2..], [json!({"id": 1, "pages": 2, "__unchanged": ["body"]}), whole]);

    pipeline.db.execute("TRUNCATE manuals; INSERT INTO manuals VALUES (2, 3, NULL)");
    let log = catch_up(&pipeline, FLAT).log();

    assert!(
        log.contains("table public.manuals was truncated, which flat rows cannot show"),
        "{log}"
    );
    let records = pipeline.records("manuals");
    let last = |id: i32| records.iter().rfind(|record| record.key_json()["id"] == id).unwrap();
    assert!(last(1).is_tombstone());
    assert_eq!(last(2).json(), json!({"id": 2, "pages": 3, "body": null}));

    // Without creates, no comparison could tell which keys are gone.
    pipeline.db.execute("TRUNCATE manuals");
    let config = format!("{FLAT}\ntable.manuals.operations = ['update', 'delete', 'truncate']");
    let log = catch_up(&pipeline, &config).log();
    assert!(log.contains("cannot show; its rows stay in topic"), "{log}");
}
