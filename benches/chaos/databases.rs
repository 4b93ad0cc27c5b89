//! A primary and its standby, each behind a proxy, set up as a failover slot needs.
//!
//! The standby is asynchronous, so a promotion loses the last commits. `synchronized_standby_slots`
//! is all that keeps those out of Kafka.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::*;
use crate::world::SLOT;

const STANDBY_SLOT: &str = "standby";

pub struct Databases {
    /// As it is on the first primary. It serves for its name.
    db: Database,
    servers: Mutex<Servers>,
    pub proxies: [Proxy; 2],
}

struct Servers {
    primary: Postgres,
    standby: Postgres,
    /// Which of the proxies leads to the standby.
    standby_place: usize,
}

impl Databases {
    pub fn start() -> Databases {
        assert!(Postgres::version() >= 17, "failover slots need PostgreSQL 17 or later");
        let primary = Postgres::builder()
            .setting("synchronized_standby_slots", STANDBY_SLOT)
            .setting("sync_replication_slots", "on")
            .setting("wal_keep_size", "128MB")
            .setting("autovacuum", "on")
            .setting("checkpoint_timeout", "30s")
            .setting("deadlock_timeout", "100ms")
            .setting("logical_decoding_work_mem", "64kB")
            // A few page images would fill a chunk of a catch-up, and only processes crash here.
            .setting("full_page_writes", "off")
            .start();
        let db = primary.database();
        db.superuser().execute("GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot TO PUBLIC");
        let standby = standby_of(&primary);
        let proxies = [Proxy::to(primary.port()), Proxy::to(standby.port())];
        proxies.iter().for_each(slow_down_copy);
        Databases {
            db,
            proxies,
            servers: Mutex::new(Servers { primary, standby, standby_place: 1 }),
        }
    }

    /// What walfeed connects to.
    pub fn host_list(&self) -> String {
        let (name, [first, second]) = (self.db.name(), self.proxies.each_ref().map(Proxy::port));
        format!(
            "postgres://{name}@127.0.0.1:{first},127.0.0.1:{second}/{name}?target_session_attrs=primary"
        )
    }

    pub fn primary(&self) -> Postgres {
        self.servers.lock().unwrap().primary.clone()
    }

    pub fn standby(&self) -> Postgres {
        self.servers.lock().unwrap().standby.clone()
    }

    /// A session on the present primary, around the proxies.
    pub fn try_session(&self) -> Result<Session, String> {
        Session::try_connect(&self.db.url_through(self.primary().port()))
    }

    pub fn session(&self) -> Session {
        self.try_session().unwrap()
    }

    /// Waits for what PostgreSQL's manual has an operator check before a failover.
    pub fn wait_until_promotable(&self) {
        eventually_within(PATIENCE * 2, "the standby to have a lasting copy of the slot", || {
            // The copy lasts once the slot has passed such a record, and one is due only every 15 s.
            self.primary().execute("SELECT pg_log_standby_snapshot()");
            self.standby().holds(&format!(
                "SELECT synced AND NOT temporary AND invalidation_reason IS NULL
                 FROM pg_replication_slots WHERE slot_name = '{SLOT}'"
            ))
        });
    }

    /// Promotes the standby and gives it a standby of its own. The old primary must be down.
    pub fn promote(&self) {
        let primary = self.standby();
        primary.promote();
        self.servers.lock().unwrap().primary = primary.clone();
        let standby = standby_of(&primary);
        let mut servers = self.servers.lock().unwrap();
        servers.standby_place ^= 1;
        self.proxies[servers.standby_place].retarget(standby.port());
        servers.standby = standby;
    }
}

fn standby_of(primary: &Postgres) -> Postgres {
    primary.standby().physical_slot(primary, STANDBY_SLOT).start()
}

/// Holds table reads and the chunks of a catch-up to 500 kB/s, so that faults can fall inside them however fast the build is.
fn slow_down_copy(proxy: &Proxy) {
    let readers = Arc::new(Mutex::new(HashSet::new()));
    proxy.intercept(move |connection, direction| {
        let readers = readers.clone();
        move |chunk: &mut Vec<u8>| match direction {
            Direction::ToServer if chunk.windows(5).any(|word| word == b"COPY ") => {
                readers.lock().unwrap().insert(connection);
            }
            Direction::ToClient if readers.lock().unwrap().contains(&connection) => {
                thread::sleep(Duration::from_micros(2 * chunk.len() as u64));
            }
            _ => {}
        }
    });
}
