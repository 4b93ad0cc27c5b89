//! A table's options and the routes, held against the transforms that they replace.

use crate::support::*;

const SCHEMAS: (&str, &str) = (
    "key.converter.schemas.enable=true\nvalue.converter.schemas.enable=true",
    "encoding = 'json-with-schema'",
);

const TABLES: &str = "
    CREATE TABLE kites (id int PRIMARY KEY, colour text, span int NOT NULL);
    CREATE TABLE kites_eu (LIKE kites INCLUDING ALL);
    ALTER TABLE kites_eu REPLICA IDENTITY FULL;
    CREATE TABLE sightings (id int, colour text, span int);
    ALTER TABLE sightings REPLICA IDENTITY FULL";

fn change_all(db: &Database) {
    for table in ["kites", "kites_eu", "sightings"] {
        db.execute(&format!(
            "INSERT INTO {table} VALUES (1, 'red', 90), (2, NULL, 120), (3, 'a \"b\"', 0);
             UPDATE {table} SET span = 95 WHERE id = 1; UPDATE {table} SET span = span WHERE id = 3;
             UPDATE {table} SET id = 4 WHERE id = 2; DELETE FROM {table} WHERE id = 1"
        ));
    }
    db.execute("TRUNCATE kites");
}

/// `options` hold for every table. Each of the two `pairs` is Debezium's settings and walfeed's.
fn variant(label: &str, top: (&str, &str), (properties, options): (&str, &str)) -> Variant {
    let config = format!("{}\n[table.'*.*']\n{options}", top.1);
    Variant::new(label, &format!("{}\n{properties}", top.0), &config)
}

#[test]
fn flat_rows_match_every_mode_of_the_unwrapping_transform() {
    let flat = |mode: &str, top, options: &str| {
        let properties = format!(
            "transforms=flat
             transforms.flat.type=io.debezium.transforms.ExtractNewRecordState
             transforms.flat.delete.tombstone.handling.mode={mode}
             transforms.flat.add.fields=op,table,source.ts_ms,lsn:at,snapshot,id,after.span,ts_ms
             transforms.flat.add.headers=op,source.txId:tx,db,before.colour"
        );
        let options = format!(
            "flat = true\n{options}
             add_fields = ['op', 'table', 'source.ts_ms', 'lsn as __at', 'snapshot', 'id', 'after.span', 'ts_ms']
             add_headers = ['op', 'source.txId as __tx', 'db', 'before.colour']"
        );
        variant(&format!("{mode} {}", top == SCHEMAS), top, (&properties, &options))
    };
    let db = Database::new();
    db.execute(TABLES);
    let both = Differential::start(
        &db,
        [
            flat("tombstone", ("", ""), "flat_deletes = 'null'"),
            flat("tombstone", SCHEMAS, "flat_deletes = 'null'"),
            flat("delete-to-tombstone", ("", ""), ""),
            flat("drop", ("", ""), "flat_deletes = 'drop'"),
            flat("rewrite", SCHEMAS, "flat_deletes = 'rewrite'\ntombstones = false"),
            flat("rewrite-with-tombstone", ("", ""), "flat_deletes = 'rewrite'"),
        ],
    );
    change_all(&both);
    both.finish().assert_same();
}

#[test]
fn keys_routes_and_filters_match_their_transforms_and_settings() {
    let bare = "transforms=bare
        transforms.bare.type=org.apache.kafka.connect.transforms.ExtractField$Key
        transforms.bare.field=id
        transforms.bare.predicate=rows
        predicates=rows
        predicates.rows.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
        predicates.rows.pattern=.*public.*";
    let string = "key.converter=org.apache.kafka.connect.storage.StringConverter";
    let routers = r"transforms=shards,merge,rename
        transforms.shards.type=io.debezium.transforms.ByLogicalTableRouter
        transforms.shards.topic.regex=(.*)\.public\.kites.*
        transforms.shards.topic.replacement=$1.all_kites
        transforms.shards.key.field.regex=.*_(eu)
        transforms.shards.key.field.replacement=shard $1
        transforms.merge.type=io.debezium.transforms.ByLogicalTableRouter
        transforms.merge.topic.regex=(.*)\.public\.sightings
        transforms.merge.topic.replacement=$1.seen
        transforms.merge.key.enforce.uniqueness=false
        transforms.rename.type=org.apache.kafka.connect.transforms.RegexRouter
        transforms.rename.regex=([^.]+)\.(?<rest>.*)
        transforms.rename.replacement=${rest}_of_$1";
    let routes = r"[[topics.routes]]
        from = '(.*)\.public\.kites.*'
        to = '$1.all_kites'
        key_field = '__dbz__physicalTableIdentifier'
        key_from = '.*_(eu)'
        key_to = 'shard $1'
        [[topics.routes]]
        from = '(.*)\.public\.sightings'
        to = '$1.seen'
        rename_schemas = true
        [[topics.routes]]
        from = '([^.]+)\.(?<rest>.*)'
        to = '${rest}_of_$1'";
    let filters = (
        format!(
            "{string}\nskipped.operations=c\ntombstones.on.delete=false\nskip.messages.without.change=true\nmessage.key.columns=public.kites_eu:colour,id"
        ),
        "key_form = 'struct-string'\noperations = ['update', 'delete', 'truncate']\ntombstones = false\nskip_unchanged = true\n[table.kites_eu]\nkey = ['colour', 'id']",
    );
    let db = Database::new();
    db.execute(TABLES);
    let both = Differential::start(
        &db,
        [
            variant("bare", SCHEMAS, (bare, "key_form = 'bare'")),
            variant("string", ("", ""), (&format!("{bare}\n{string}"), "key_form = 'string'")),
            variant("filters", ("", ""), (&filters.0, filters.1)),
            variant("routes", SCHEMAS, (routers, routes)),
        ],
    );
    change_all(&both);
    both.finish().assert_same();
}

#[test]
fn a_topic_from_a_column_matches_routing_by_field() {
    let db = Database::new();
    db.execute("CREATE TABLE kites (id int PRIMARY KEY, home text, span int); ALTER TABLE kites REPLICA IDENTITY FULL");
    let properties = "transforms=flat
        transforms.flat.type=io.debezium.transforms.ExtractNewRecordState
        transforms.flat.delete.tombstone.handling.mode=delete-to-tombstone
        transforms.flat.route.by.field=home";
    let options = "flat = true\ntopic = '{column:home}'";
    let both = Differential::start(&db, [variant("by field", ("", ""), (properties, options))]);
    let home = unique_name("home");
    both.execute(&format!(
        "INSERT INTO kites VALUES (1, '{home}.a'), (2, '{home}-b'), (3, NULL), (4, ' ');
         UPDATE kites SET span = id; DELETE FROM kites"
    ));

    let outcomes = both.finish();

    outcomes.assert_same();
    assert_eq!(outcomes["by field"].walfeed.len(), 3);
}
