//! What `before` and `after` hold: a value, a null, or nothing.

use serde_json::json;

use crate::support::*;

const SCROLLS: &str = "
    CREATE TABLE scrolls (id int PRIMARY KEY, tag int, body text, list text[], data bytea);
    ALTER TABLE scrolls ALTER body SET STORAGE EXTERNAL, ALTER list SET STORAGE EXTERNAL,
        ALTER data SET STORAGE EXTERNAL;";
const FILL: &str = "INSERT INTO scrolls
    VALUES (7, NULL, repeat('q', 9000), ARRAY[repeat('q', 9000)], repeat('q', 9000)::bytea);
    UPDATE scrolls SET tag = 1; UPDATE scrolls SET id = 77";

#[test]
fn a_large_value_that_was_not_resent_is_named_and_never_null() {
    let both = BothPlugins::new();
    both.db.execute(SCROLLS);
    both.catch_up();
    both.db.execute(&format!("{FILL}; UPDATE scrolls SET body = NULL"));

    both.catch_up();

    let large = ["body", "list", "data"];
    assert_eq!(
        both.events("scrolls")[1..],
        [
            json!(["u", {"id": 7}, null, {"id": 7, "tag": 1}, large]),
            json!(["d", {"id": 7}, {"id": 7}, null]),
            json!(["tombstone", {"id": 7}]),
            json!(["c", {"id": 77}, null, {"id": 77, "tag": 1}, large]),
            json!(["u", {"id": 77}, null, {"id": 77, "tag": 1, "body": null}, ["list", "data"]]),
        ]
    );
}

#[test]
fn under_identity_full_a_large_value_comes_from_the_old_row() {
    let both = BothPlugins::new();
    both.db.execute(&format!("{SCROLLS} ALTER TABLE scrolls REPLICA IDENTITY FULL"));
    both.catch_up();
    both.db.execute(FILL);

    both.catch_up();

    let (body, data) = ("q".repeat(9000), "cXFx".repeat(3000));
    let row = |id: i32, tag: Option<i32>| json!({"id": id, "tag": tag, "body": body, "list": [body], "data": data});
    assert_eq!(
        both.events("scrolls")[1..],
        [
            json!(["u", {"id": 7}, row(7, None), row(7, Some(1))]),
            json!(["d", {"id": 7}, row(7, Some(1)), null]),
            json!(["tombstone", {"id": 7}]),
            json!(["c", {"id": 77}, null, row(77, Some(1))]),
        ]
    );
}

#[test]
fn a_large_key_that_an_update_leaves_alone_is_no_key_change() {
    let both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE slugs (id text PRIMARY KEY, n int);
         ALTER TABLE slugs ALTER id SET STORAGE EXTERNAL",
    );
    both.catch_up();
    both.db.execute("INSERT INTO slugs VALUES (repeat('k', 2300), 1); UPDATE slugs SET n = 2");

    both.catch_up();

    let id = "k".repeat(2300);
    assert_eq!(
        both.events("slugs")[1..],
        [json!(["u", {"id": id}, {"id": id}, {"id": id, "n": 2}])]
    );
}

#[test]
fn test_decoding_cannot_tell_a_full_row_of_nulls_from_a_bare_key() {
    let both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE kites (id int PRIMARY KEY, tag int); ALTER TABLE kites REPLICA IDENTITY FULL;
         INSERT INTO kites VALUES (1, NULL)",
    );
    both.catch_up();
    both.db.execute("DELETE FROM kites");

    both.catch_up();

    let befores = both.records_in("public.kites").map(|records| records[0].json()["before"].take());
    assert_eq!(befores, [json!({"id": 1, "tag": null}), json!({"id": 1})]);
}

#[test]
fn stored_generated_columns_are_published_from_postgres_18() {
    let both = BothPlugins::new();
    both.db.execute(
        "CREATE TABLE crates (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)",
    );
    let mut row = json!({"id": 4});
    if Postgres::version() >= 18 {
        both.db.execute("ALTER TABLE crates ADD thrice int GENERATED ALWAYS AS (id * 3) VIRTUAL");
        row["twice"] = json!(8);
    }
    both.catch_up();
    both.db.execute("INSERT INTO crates VALUES (4)");

    both.catch_up();

    assert_eq!(both.events("crates"), [json!(["c", {"id": 4}, null, row])]);
}
