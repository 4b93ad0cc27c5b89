//! The comparison must be able to fail.

use crate::support::*;

#[test]
fn the_comparison_finds_a_wrong_partition_key_value_or_header() {
    let db = Database::new();
    db.execute("CREATE TABLE kites (id int PRIMARY KEY, tag text)");
    let both = Differential::start(&db, [Variant::only_debezium("defaults", "")]);
    both.execute("INSERT INTO kites VALUES (1, 'red')");
    let mut outcome = both.finish().0.remove(0);
    let topic = format!("{}.public.kites", outcome.name);
    let original = outcome.debezium[&topic][0].clone();
    assert_eq!(original.json()["after"]["tag"], "red");

    let mut differs = |edit: &dyn Fn(&mut Record)| {
        let mut copy = original.clone();
        edit(&mut copy);
        outcome.walfeed.insert(topic.clone(), vec![copy]);
        !outcome.differences().is_empty()
    };
    let replace = |record: &mut Record, from: &str, to: &str| {
        let value = String::from_utf8(record.value.take().unwrap()).unwrap();
        record.value = Some(value.replace(from, to).into_bytes());
    };
    assert!(!differs(&|record| replace(record, ".Final", ".Other")));
    assert!(differs(&|record| replace(record, "\"lsn\":", "\"lsn\":1")));
    assert!(differs(&|record| replace(record, "\"ts_ms\":", "\"ts_ms\":1")));
    assert!(differs(&|record| record.partition += 1));
    assert!(differs(&|record| record.key = Some(b"{\"id\": 1}".to_vec())));
    assert!(differs(&|record| record.value = None));
    assert!(differs(&|record| record.headers.clear()));
}
