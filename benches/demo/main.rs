//! `./dev demo`: a small shop's changes, from SQL to a Kafka consumer.

#[path = "../../tests/support/mod.rs"]
mod support;

use std::collections::HashSet;
use std::io::{IsTerminal, stdout};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use support::*;

const TABLES: [&str; 2] = ["products", "orders"];

const SCHEMA: &str = "\
CREATE TABLE products (sku text PRIMARY KEY, price numeric(8, 2), stock int);
CREATE TABLE orders (id int PRIMARY KEY, sku text, status text, tags text[]);";

fn main() {
    heading("Starting PostgreSQL and Kafka on loopback");
    let mut shop = Shop::open();
    shop.sql(SCHEMA);
    shop.sql("INSERT INTO products VALUES ('yo-yo', 4.50, 12);");

    heading("One command creates the publication, the slot and the topics");
    let mut walfeed = shop.start_walfeed();

    heading("The rows that are already there come first, as a Kafka consumer sees them");
    shop.receive(1);

    heading("Each committed change becomes an event, keyed by its primary key");
    shop.sql("INSERT INTO products VALUES ('kite', 19.90, 5);");
    let first = shop.receive(1).remove(0);
    println!("\n  In full:\n  {}", String::from_utf8_lossy(first.value.as_ref().unwrap()));

    heading("A sale changes two tables in one transaction");
    shop.sql(
        "BEGIN;\n\
         INSERT INTO orders VALUES (1, 'kite', 'new', '{gift}');\n\
         UPDATE products SET stock = stock - 1 WHERE sku = 'kite';\n\
         COMMIT;",
    );
    shop.receive(2);

    heading("What is rolled back is never published");
    shop.sql("BEGIN; UPDATE products SET price = 0; ROLLBACK;");
    shop.sql("UPDATE orders SET status = 'paid' WHERE id = 1;");
    shop.receive(1);

    heading("walfeed crashes, and the shop goes on selling");
    println!("  $ kill -9 {}", walfeed.id());
    walfeed.kill();
    shop.sql("INSERT INTO orders VALUES (2, 'kite', 'new', '{}');");

    heading("Started again, it publishes what it missed and repeats nothing");
    let mut walfeed = shop.start_walfeed();
    shop.receive(1);

    heading("A delete is followed by a tombstone, so that compaction can forget the key");
    shop.sql("DELETE FROM orders WHERE id = 2;");
    shop.receive(2);

    heading("Stopping the servers and removing their files");
    assert!(walfeed.terminate().success());
}

struct Shop {
    db: Database,
    kafka: Kafka,
    /// The table, partition and offset of each record that has been shown.
    shown: HashSet<(&'static str, i32, i64)>,
}

impl Shop {
    fn open() -> Shop {
        Shop { db: Database::new(), kafka: Kafka::shared(), shown: HashSet::new() }
    }

    fn sql(&self, statements: &str) {
        for line in statements.lines() {
            println!("  {} {line}", paint(DIM, "sql>"));
        }
        self.db.execute(statements);
    }

    fn start_walfeed(&self) -> Walfeed {
        let (postgres, kafka) = (self.db.url(), self.kafka.bootstrap());
        println!("  $ walfeed run --name shop --table 'public.*' \\");
        println!("      --postgres {postgres} --kafka {kafka}");
        let mut walfeed = Walfeed::command(&["run", "--name", "shop", "--table", "public.*"])
            .args(&["--postgres", &postgres, "--kafka", &kafka])
            .env("WALFEED_HTTP", "off")
            .spawn();
        walfeed.wait_for_log("streaming from");
        walfeed.log().lines().for_each(|line| println!("  {}", paint(DIM, line)));
        walfeed
    }

    /// Shows the next `count` records as a `read_committed` consumer gets them.
    fn receive(&mut self, count: usize) -> Vec<Record> {
        let mut received = Vec::new();
        eventually("the events to arrive", || {
            for table in TABLES {
                let topic = format!("shop.public.{table}");
                for record in self.kafka.read(&topic) {
                    if self.shown.insert((table, record.partition, record.offset)) {
                        let topic = paint(GREEN, &format!("{topic:<20}"));
                        println!("  {topic} {} {}", record.key_json(), summary(&record.json()));
                        received.push(record);
                    }
                }
            }
            received.len() >= count
        });
        assert_eq!(received.len(), count, "more records than changes");
        received
    }
}

fn summary(event: &Value) -> String {
    match event["op"].as_str() {
        None => "tombstone".into(),
        Some("d") => format!("op=d before={}", event["before"]),
        Some(op) => format!("op={op} after={}", event["after"]),
    }
}

const BOLD: u8 = 1;
const DIM: u8 = 2;
const GREEN: u8 = 32;

fn paint(style: u8, text: &str) -> String {
    if stdout().is_terminal() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
}

/// On a terminal, leaves time to read the step before.
fn heading(text: &str) {
    if stdout().is_terminal() {
        thread::sleep(Duration::from_millis(1500));
    }
    println!("\n{}", paint(BOLD, text));
}
