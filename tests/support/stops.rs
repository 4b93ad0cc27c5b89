//! A pipeline that needs an operator: seeing that it has stopped, and getting it going again.

use super::{Pipeline, Sql, Walfeed, eventually, http_get};

impl Pipeline {
    /// A pipeline that has published row 1 of the table `kites`, and is not running.
    #[track_caller]
    pub fn with_first_kite(self, extra: &[&str]) -> Pipeline {
        self.db.execute("CREATE TABLE kites (id int PRIMARY KEY, colour text)");
        self.catch_up(extra);
        self.add_kite(1);
        self.catch_up(extra);
        self
    }

    #[track_caller]
    pub fn add_kite(&self, id: i64) {
        self.db.execute(&format!("INSERT INTO kites VALUES ({id})"));
    }

    /// The `id` column of every new row in a table's topic, sorted, with any repeats.
    pub fn row_ids(&self, table: &str) -> Vec<i64> {
        let events = self.events(table);
        let mut ids: Vec<_> = events.iter().filter_map(|e| e["after"]["id"].as_i64()).collect();
        ids.sort();
        ids
    }

    /// Waits for the last of `expected`, and asserts that the topic holds exactly those.
    #[track_caller]
    pub fn wait_for_row_ids(&self, table: &str, expected: &[i64]) {
        let last = expected.last().expect("a row to wait for");
        let ids = eventually(&format!("row {last} of {table}"), || {
            Some(self.row_ids(table))
                .filter(|ids| ids.contains(last) && ids.len() >= expected.len())
        });
        assert_eq!(ids, expected);
    }

    /// Asserts that a run with `--until-caught-up` exits 1 and gives `cause`.
    #[track_caller]
    pub fn refuses_to_run(&self, extra: &[&str], cause: &str) -> Walfeed {
        let walfeed = self.run_command(extra).arg("--until-caught-up").exits_with(1);
        assert!(walfeed.log().contains(cause), "the log lacks {cause:?}");
        walfeed
    }

    /// As [`start`](Self::start), with HTTP on a free port.
    #[must_use = "the process is killed when this is dropped"]
    #[track_caller]
    pub fn start_watched(&self, extra: &[&str]) -> Walfeed {
        self.start(&[extra, &["--http", "127.0.0.1:0"]].concat())
    }

    /// Waits until `walfeed` has stopped for `cause`, and stays up to say so in every way it has.
    #[track_caller]
    pub fn wait_for_stop(&self, walfeed: &mut Walfeed, cause: &str) {
        eventually(&format!("a stop for {cause:?}"), || {
            let (code, health) = walfeed.get("/healthz");
            code == 503 && health.starts_with("stopped") && health.contains(cause)
        });
        assert!(walfeed.get("/metrics").1.contains("walfeed_healthy 0"));
        let status = self.command("status").exits_with(1);
        assert!((status.stdout() + &status.log()).contains(cause), "status lacks {cause:?}");
        assert!(walfeed.is_running());
    }

    /// `walfeed reset --yes`, which must succeed.
    #[track_caller]
    pub fn reset(&self) -> Walfeed {
        self.command("reset --yes").exits_with(0)
    }
}

impl Walfeed {
    /// Asks its HTTP server, at the address that it has logged.
    #[track_caller]
    pub fn get(&mut self, path: &str) -> (u16, String) {
        let line = self.wait_for_log("serving health and metrics");
        http_get(line.rsplit_once("http://").expect(&line).1, path)
    }

    #[track_caller]
    pub fn wait_until_streaming(&mut self) {
        eventually("walfeed to stream", || self.get("/healthz").1.starts_with("streaming"));
    }
}
