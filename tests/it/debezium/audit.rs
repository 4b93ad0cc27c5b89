//! Masks and transaction metadata, beside Debezium's.

use crate::support::*;

const THEIRS: &str = "
    key.converter.schemas.enable=true
    value.converter.schemas.enable=true
    provide.transaction.metadata=true
    message.prefix.include.list=none
    column.exclude.list=public.people.diary
    column.mask.with.5.chars=public.people.card,public.people.code
    column.truncate.to.4.chars=public.people.bio
    column.mask.hash.v2.SHA-256.with.salt.pepper=public.people.email,public.people.town";
const OURS: &str = "
    encoding = 'json-with-schema'
    transactions = true
    hash_key = 'pepper'
    hash_algorithm = 'debezium-v2:SHA-256'
    [table.people]
    exclude_columns = ['diary']
    redact = { card = '*****', code = '*****' }
    truncate = { bio = 4 }
    hash = ['email', 'town']";
const THEIR_OTHERS: &str = "
    column.include.list=.*[.]id,public.people.email
    column.mask.hash.MD5.with.salt.pepper=public.people.email";
const OUR_OTHERS: &str = "
    message_prefixes = ['note']
    hash_key = 'pepper'
    hash_algorithm = 'debezium-v1:MD5'
    context_prefix = 'note'
    [table.people]
    columns = ['id', 'email']
    hash = ['email']
    changed_columns = true";

#[test]
fn masks_and_transaction_metadata_are_the_same() {
    let db = Database::new();
    db.execute(
        "CREATE TABLE people (id int PRIMARY KEY, email text NOT NULL, town varchar(10), card text,
                              code char(3), bio text, diary text);
         ALTER TABLE people ALTER email SET STORAGE EXTERNAL;
         CREATE TABLE kites (id int PRIMARY KEY); CREATE TABLE lines (id int PRIMARY KEY);
         CREATE TABLE yards (id int PRIMARY KEY)",
    );
    let variants =
        [Variant::new("masks", THEIRS, OURS), Variant::new("others", THEIR_OTHERS, OUR_OTHERS)];
    let both = Differential::start(&db, variants);
    for transaction in [
        "INSERT INTO people VALUES (1, 'änn€🪁@example.com', 'Oslo', '4111', 'abc', 'ü🪁 and more', 'x'),
                                   (2, repeat('long', 20000), NULL, NULL, NULL, NULL, NULL)",
        "INSERT INTO yards VALUES (1); INSERT INTO kites VALUES (1), (2); INSERT INTO lines VALUES (1);
         SELECT pg_logical_emit_message(true, 'note', 'ann'); UPDATE people SET bio = 'new';
         UPDATE kites SET id = 3 WHERE id = 1",
        "DELETE FROM people WHERE id = 1",
    ] {
        both.execute(transaction);
    }
    let mut outcomes = both.finish();

    // Debezium also marks the transactions of which it publishes nothing, such as the harness's own.
    let masks = &mut outcomes.0[0];
    let xid = |record: &Record| {
        let id = record.key_json()["payload"]["id"].clone();
        id.as_str().unwrap().split(':').next().unwrap().to_owned()
    };
    let topic = format!("{}.transaction", masks.name);
    let ours: Vec<String> = masks.walfeed[&topic].iter().map(xid).collect();
    assert_eq!(ours.len(), 6);
    masks.debezium.get_mut(&topic).unwrap().retain(|record| ours.contains(&xid(record)));

    let others = &mut outcomes.0[1];
    let people = &others.walfeed[&format!("{}.public.people", others.name)];
    let update = people.iter().find(|record| record.json()["op"] == "u").unwrap();
    assert_eq!(update.header("__walfeed.context").as_deref(), Some("ann"));
    assert!(update.headers.contains(&("__walfeed.changed".into(), None)));
    for record in others.walfeed.values_mut().flatten() {
        record.headers.retain(|(name, _)| !name.starts_with("__walfeed."));
    }
    outcomes.assert_same();
}
