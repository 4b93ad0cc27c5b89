//! Finding the server: sockets, variables, and several hosts.

use super::*;

const PORT: &str = "SELECT current_setting('port')";

#[test]
fn a_unix_socket_is_reached_by_its_directory() {
    let db = Database::new();
    let (name, port) = (db.name(), db.postgres().port());
    let directory = db.postgres().socket_dir().to_str().unwrap();

    for text in [
        keywords(&db, &format!("host={directory}")),
        format!("postgres://{name}@/{name}?host={directory}&port={port}"),
        format!("postgresql://{name}@{}:{port}\n", directory.replace('/', "%2F")),
    ] {
        assert_eq!(ask(&endpoint(&text), "SELECT (inet_server_addr() IS NULL)::text"), "true");
    }
}

#[test]
fn variables_alone_are_enough() {
    let db = Database::new();
    let port = db.postgres().port().to_string();
    let variables = [
        ("PGHOST", "localhost"),
        ("PGPORT", &port),
        ("PGUSER", db.name()),
        ("PGDATABASE", "postgres"),
        ("PGAPPNAME", "mine"),
        ("PGOPTIONS", "-c work_mem=77MB"),
    ];
    let question = "SELECT concat_ws(' ', user, current_database(), \
                    current_setting('application_name'), current_setting('work_mem'))";

    let answer = ask(&endpoint_in("", &variables), question);

    assert_eq!(answer, format!("{} postgres mine 77MB", db.name()));
}

#[test]
fn the_first_host_that_suits_is_taken() {
    let servers = Postgres::private();
    let follower = servers.standby().start();
    let (primary, standby, down) = (servers.port(), follower.port(), free_port());
    let url = |ports: &[u16], target: &str| {
        let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        format!("postgres://postgres@{}?target_session_attrs={target}", hosts.join(","))
    };

    for (ports, target, expected) in [
        (&[down, standby, primary][..], "", primary),
        (&[standby], "", standby),
        (&[down, standby, primary], "any", standby),
        (&[standby, primary], "primary", primary),
        (&[standby, primary], "read-write", primary),
        (&[primary, standby], "read-only", standby),
        (&[primary, standby], "standby", standby),
        (&[primary, standby], "prefer-standby", standby),
        (&[primary, down], "prefer-standby", primary),
    ] {
        assert_eq!(ask(&endpoint(&url(ports, target)), PORT), expected.to_string(), "{target}");
    }
    let read_only = url(&[primary], "read-write") + "&options=-cdefault_transaction_read_only=on";
    assert_refused(&read_only, Kind::Transient, &["is read-only"]);

    let during_failover = url(&[down, standby], "");
    assert_refused(&during_failover, Kind::Transient, &["refused", "is a standby"]);
    assert_eq!(sql(&url(&[standby], "")).parameter("in_hot_standby"), Some("on"));
    follower.promote();
    assert_eq!(ask(&endpoint(&during_failover), PORT), standby.to_string());
}

#[test]
fn a_silent_host_is_given_up_for_the_next() {
    let db = Database::new();
    let silent = Proxy::to(db.postgres().port());
    silent.black_hole();
    let ports = format!("host=127.0.0.1,127.0.0.1 port={},{}", silent.port(), db.postgres().port());

    assert_admitted(&endpoint(&keywords(&db, &format!("{ports} connect_timeout=3"))), &db);

    let hasty = connect::Session { timeout: std::time::Duration::from_millis(100), ..session() };
    let error = wait(endpoint(&db.url_through(silent.port())).connect(&hasty)).unwrap_err();
    assert_says(&error, Kind::Transient, &["no answer within 100ms"]);
}

#[test]
fn later_connections_stay_with_the_server_that_was_reached() {
    let db = Database::new();
    let first = Proxy::to(db.postgres().port());
    let ports = format!("host=127.0.0.1,127.0.0.1 port={},{}", first.port(), db.postgres().port());
    let server = sql(&keywords(&db, &ports)).server().clone();
    assert_eq!(server.to_string(), format!("127.0.0.1:{}", first.port()));

    first.refuse();

    assert_says(&wait(server.replicate(&session())).unwrap_err(), Kind::Transient, &["refused"]);
}

#[test]
fn an_idle_connection_is_probed_unless_keepalives_are_off() {
    let db = Database::new();
    // The kernel lists each socket's running timer, and 02 is the keepalive's.
    let is_probed = |sql: &connect::Sql| {
        let port: i32 = wait(sql.query_one("SELECT inet_client_port()", &[])).unwrap().get(0);
        let ends = format!(":{port:04X} 0100007F:{:04X} ", db.postgres().port());
        eventually("the socket to be idle", || {
            let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
            let timer = sockets.split_once(&ends)?.1.split(' ').nth(2)?;
            (!timer.starts_with("01:")).then_some(timer.starts_with("02:"))
        })
    };

    assert!(is_probed(&sql(&db.url())));
    assert!(!is_probed(&sql(&keywords(&db, "keepalives=0 tcp_user_timeout=9000"))));
}
