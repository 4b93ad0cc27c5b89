//! The unit, as systemd reads it.

use super::{read, tool};
use crate::support::*;

#[test]
fn the_unit_is_valid_and_its_command_streams() {
    let (home, binary) = (Scratch::new("systemd"), env!("CARGO_BIN_EXE_walfeed"));
    let unit = read("deploy/systemd/walfeed@.service").replace("/usr/local/bin/walfeed", binary);
    let file = home.write("walfeed@shop.service", &unit);
    // An unknown key is only a warning, unless errors are asked for like this.
    Process::run(tool("systemd-analyze", &home).args(["verify", "--recursive-errors=no", &file]));

    let pipeline = crate::positions::with_kites(Pipeline::new());
    let (name, postgres, kafka) = (&pipeline.name, pipeline.db.url(), pipeline.kafka.bootstrap());
    let config = format!(
        "name = '{name}'\npostgres = '{postgres}'\nkafka = '{kafka}'\ntables = ['kites']\nhttp = 'off'"
    );
    let line = unit.lines().find_map(|line| line.strip_prefix(&format!("ExecStart={binary} ")));
    let line = line.unwrap().replace("/etc/walfeed/%i", "shop");
    let command = || Walfeed::command(&line.split(' ').collect::<Vec<_>>());

    let mut walfeed = command().file("shop.toml", config).spawn();
    walfeed.wait_for_log("streaming from");
    assert!(walfeed.terminate().success());

    assert!(unit.contains("RestartPreventExitStatus=2\n"));
    command().file("shop.toml", "nmae = 'shop'").exits_with(2);
}
