//! Keys, envelopes, headers and topics, beside Debezium's.

use crate::support::*;

#[test]
fn plain_changes_and_messages_are_the_same() {
    let db = Database::new();
    db.execute("CREATE TABLE kites (id int PRIMARY KEY, tag text); ALTER TABLE kites REPLICA IDENTITY FULL");
    let both =
        Differential::start(&db, [Variant::new("defaults", "", "message_prefixes = ['note']")]);
    for statement in [
        "INSERT INTO kites VALUES (1, 'red'), (2, NULL)",
        "UPDATE kites SET tag = 'blue' WHERE id = 1",
        "UPDATE kites SET id = 3 WHERE id = 2",
        "SELECT pg_logical_emit_message(true, 'note', 'a'); DELETE FROM kites WHERE id = 1",
        "SELECT pg_logical_emit_message(false, 'note', 'b')",
        "TRUNCATE kites",
        "INSERT INTO kites VALUES (4, 'green')",
    ] {
        both.execute(statement);
    }
    let outcomes = both.finish();
    outcomes.assert_same();
}
