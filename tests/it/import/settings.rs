//! Filters, masks, modes and topics.

use super::*;

#[test]
fn filters_select_the_same_tables_and_columns() {
    assert_imports(&[
        (
            r"table.include.list=.*\.orders,sales.(leads|deals),other.leads
            schema.include.list=public,sales",
            "tables = ['public.orders', 'sales.orders', 'sales.leads', 'sales.deals']",
        ),
        (
            r"table.include.list=
            schema.exclude.list=audit
            table.exclude.list=public\.tmp_.*",
            "tables = ['*.*']\nexclude_tables = ['public.tmp_*', 'audit.*', '*.spatial_ref_sys']",
        ),
        (
            r"column.exclude.list=public.orders.card,.*.password,public.orders.secret_.*,public.other.card",
            "table.'public.orders'.exclude_columns = ['card', 'secret_*']
            table.'*.*'.exclude_columns = ['*password']
            table.'public.other' = 'unset'",
        ),
        (
            r"column.include.list=public.orders.(id|total),public\.outbox\..*",
            "table.'public.orders'.columns = ['id', 'total']\ntable.'public.outbox' = 'unset'",
        ),
        (
            "column.mask.with.4.chars=public.orders.card
            column.truncate.to.9.chars=public.orders.note
            column.mask.hash.v2.SHA-256.with.salt.hunter2=public.orders.email
            message.key.columns=public.orders:shop, number;public.outbox:id",
            "hash_key = '${env:HASH_SALT}'
            hash_algorithm = 'debezium-v2:SHA-256'
            [table.'public.orders']
            redact.card = '****'
            truncate.note = 9
            hash = ['email']
            key = ['shop', 'number']",
        ),
        (
            "message.prefix.exclude.list=internal.*",
            "message_prefixes = ['*']\nexclude_message_prefixes = ['internal*']",
        ),
    ]);
}

#[test]
fn older_names_are_understood_and_yield_to_newer_ones() {
    let older = CONNECTOR
        .replace("topic.prefix", "database.server.name")
        .replace("include.list", "whitelist");
    let older = format!(
        "{older}\ncolumn.blacklist=public.orders.card\ndatabase.history.kafka.topic=history"
    );

    assert_holds(
        &printed(import_files(older, WORKER)),
        "topic_prefix = 'shop'\ntables = ['public.orders', 'public.outbox']\ntable.'public.orders'.exclude_columns = ['card']",
    );
    assert_imports(&[(
        "database.server.name=old\ntable.whitelist=public.old",
        "topic_prefix = 'shop'\ntables = ['public.orders', 'public.outbox']",
    )]);
}

#[test]
fn connectors_whose_names_cannot_be_kept_do_not_share_a_pipeline() {
    let long = "orders-".repeat(6);
    let names = ["заказы".into(), "товары".into(), format!("{long}eu"), format!("{long}us")];

    let names = names.map(|name| {
        printed(import(&format!("name={name}"))).parse::<Table>().unwrap()["name"].to_string()
    });

    assert_eq!(std::collections::BTreeSet::from(names).len(), 4);
}

#[test]
fn modes_and_side_topics_are_carried_over() {
    assert_imports(&[(
        "decimal.handling.mode=String
        time.precision.mode=adaptive_time_microseconds
        skipped.operations=u
        provide.transaction.metadata=true
        topic.transaction=tx
        heartbeat.interval.ms=5000
        topic.heartbeat.prefix=beat
        slot.stream.params=origin=none
        max.batch.size=4096
        snapshot.max.threads=4",
        "name = 'shop-cdc'
        origin = 'none'
        transactions = true
        transaction_topic = 'shop.tx'
        table.'*.*'.operations = ['create', 'delete', 'truncate']
        [debezium]
        decimal = 'string'
        time = 'adaptive-time-microseconds'
        heartbeat_ms = 5000
        heartbeat_topic = 'beat.shop'",
    )]);
}

#[test]
fn what_replaces_heartbeat_sql_and_signals_is_said() {
    let imported = import(
        "heartbeat.action.query=SELECT dblink('password=hunter2')\nsignal.data.collection=public.signals
        signal.consumer.sasl.jaas.config=hunter2",
    );
    let imported = imported.exits_with(0);

    let comments = imported.stdout().replace("\n#  ", "");
    for words in [
        "an idle slot retains none",
        "`walfeed snapshot --table NAME` replaces execute-snapshot",
        "isolation.level=read_committed",
        "Write on the transactional id walfeed.shop-cdc",
        "on the topic _walfeed.shop-cdc",
    ] {
        assert!(comments.contains(words) && imported.log().contains(words), "{words}");
    }
    assert!(!(comments + &imported.log()).contains(SECRET));
}

#[test]
fn what_would_differ_or_be_lost_is_refused_by_name() {
    assert_refuses(&[
        ("plugin.name=", "plugin.name"),
        ("slot.drop.on.stop=true", "slot.drop.on.stop"),
        ("snapshot.mode=always", "snapshot.mode"),
        ("time.precision.mode=structured", "time.precision.mode"),
        ("decimal.handling.mode=${env:MODE}", "decimal.handling.mode"),
        ("topic.delimiter=_", "topic.delimiter"),
        ("tombstone.on.delete=false", "tombstone.on.delete"),
        (
            "snapshot.select.statement.overrides=public.orders",
            "snapshot.select.statement.overrides",
        ),
        ("table.include.list=orders", "table.include.list"),
        (r"table.exclude.list=public.orders_\d+", "table.exclude.list"),
        ("column.exclude.list=${file:rules:columns}", "column.exclude.list"),
        ("column.include.list=public.orders.id", "column.include.list"),
        ("message.key.columns=public.orders.*:id", "message.key.columns"),
        (
            "column.mask.with.1.chars=public.orders.a\ncolumn.truncate.to.1.chars=public.orders.a",
            "column.truncate.to.1.chars",
        ),
        ("column.mask.hash.MD2.with.salt.hunter2=public.orders.a", "column.mask.hash.<hidden>"),
        ("column.mask.hash.MD5.with.hunter2=public.orders.a", "column.mask.hash.<hidden>"),
        (
            "column.mask.hahs.MD5.with.SALT.hunter2=public.orders.a",
            "column.mask.hahs.MD5.with.SALT.<hidden>",
        ),
        (
            "column.mask.hash.MD5.with.salt.hunter2=public.orders.a\ncolumn.mask.hash.MD5.with.salt.hunter2b=public.orders.b",
            "column.mask.hash.<hidden>",
        ),
    ]);
}

#[test]
fn a_loss_can_be_accepted_and_is_then_on_record() {
    let accepting =
        |setting| import("snapshot.mode=always\nvendor.tracing=on").args(&["--accept", setting]);

    accepting("snapshot.mode").fails_with(1, &["cannot match vendor.tracing."]);
    let text = printed(accepting("snapshot.mode").args(&["--accept", "vendor.*"]));

    assert!(
        text.contains("Accepted as lost: snapshot.mode")
            && text.contains("Accepted as lost: vendor.tracing")
    );
}
