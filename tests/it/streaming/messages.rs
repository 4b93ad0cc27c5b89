//! Logical messages.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn only_messages_with_a_listed_prefix_are_published() {
    let mut both = BothPlugins::new();
    both.configure(&["--message-prefix", "memo"], "");
    both.catch_up();
    let emit = |arguments: &str| format!("SELECT pg_logical_emit_message({arguments});");
    for sql in [
        emit(r"true, 'memo', '\x00ff'::bytea"),
        emit("true, 'memos', 'no'") + &emit("false, 'other', 'no'"),
        format!("BEGIN; {} {} ROLLBACK", emit("true, 'memo', 'no'"), emit("false, 'memo', ''")),
        emit("true, 'memo', ', sz: 1 content:x'"),
    ] {
        both.db.execute(&sql);
    }

    both.catch_up();

    let message = |transactional: bool, content: &str| json!({"prefix": "memo", "transactional": transactional, "content": content});
    for records in both.records_in("message") {
        let events: Vec<Value> = records.iter().map(Record::json).collect();
        assert_eq!(
            events.iter().map(|event| event["message"].clone()).collect::<Vec<_>>(),
            [message(true, "AP8="), message(false, ""), message(true, "LCBzejogMSBjb250ZW50Ong=")]
        );
        assert!(records.iter().all(|record| record.key_json() == json!({"prefix": "memo"})));
        assert!(events.iter().all(|event| event["op"] == "m"));
        assert!(events[0]["source"]["txId"].is_u64() && events[1]["source"]["txId"].is_null());
    }
}
