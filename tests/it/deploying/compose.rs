//! The Compose file's walfeed, with the harness's servers in place of the other two containers.

use super::{items, json_from, text, tool};
use crate::support::*;

#[test]
fn the_compose_files_walfeed_publishes_its_example_table() {
    let home = Scratch::new("compose");
    let arguments = ["--file=docker/compose.yaml", "config", "--format=json"];
    let compose = json_from(tool("docker-compose", &home).args(arguments));
    let [postgres, kafka, service] =
        ["postgres", "kafka", "walfeed"].map(|s| &compose["services"][s]);
    assert!(
        super::read(text(&service["build"]["dockerfile"])).contains("ENTRYPOINT [\"walfeed\"]")
    );

    // Each address that walfeed is given must be one that the file gives the other side.
    let pipeline = Pipeline::new();
    let [user, password] =
        ["POSTGRES_USER", "POSTGRES_PASSWORD"].map(|v| text(&postgres["environment"][v]));
    let listeners = text(&kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]);
    let stand_ins = [
        (format!("postgres://{user}:{password}@postgres:5432/{user}"), pipeline.db.url()),
        (listeners.split_once("INSIDE://").unwrap().1.into(), pipeline.kafka.bootstrap()),
        (format!("0.0.0.0:{}", service["ports"][0]["target"]), "127.0.0.1:0".into()),
        ("shop".into(), pipeline.name.clone()),
    ];
    let local = |value: &str| match stand_ins.iter().find(|(theirs, _)| theirs == value) {
        Some((_, ours)) => ours.clone(),
        None if value.contains(':') => panic!("nothing in the file is at {value}"),
        None => value.to_owned(),
    };
    let mut command =
        items(&service["command"]).fold(Walfeed::command(&[]), |c, a| c.arg(local(text(a))));
    for (name, value) in service["environment"].as_object().unwrap() {
        command = command.env(name, local(text(value)));
    }
    pipeline.db.execute(text(&compose["configs"]["schema"]["content"]));

    let mut walfeed = command.spawn();

    assert_eq!(pipeline.wait_for_events("orders", 1)[0]["after"]["item"], "kite");
    pipeline.db.execute("INSERT INTO orders (item) VALUES ('string')");
    assert_eq!(pipeline.wait_for_events("orders", 2)[1]["op"], "c");
    Probe::of(&mut walfeed).wait_for(200, "streaming");
}
