//! What each fault does.

use std::thread::sleep;

use crate::journal;
use crate::plan::{Fault, Kind};
use crate::support::*;
use crate::world::{SLOT, World};

/// Returns when the fault is over, whether or not walfeed has recovered.
pub fn strike(world: &World, fault: Fault) {
    let World { kafka, databases, fleet, .. } = world;
    let (broker, primary) = (&kafka.brokers()[fault.broker], databases.primary());
    let to_kafka = || kafka.brokers().iter().map(Broker::proxy);
    let to_postgres = || databases.proxies.iter();
    let victim = || {
        let instance = fleet.victim();
        journal::note(&format!("the victim is {}", instance.walfeed.id()));
        instance
    };
    let last = || sleep(fault.duration);
    match fault.kind {
        Kind::KillWalfeed => {
            let mut instance = victim();
            instance.walfeed.kill();
            fleet.restart(&mut instance);
        }
        Kind::TerminateWalfeed => {
            let mut instance = victim();
            instance.walfeed.terminate();
            fleet.restart(&mut instance);
        }
        Kind::PauseWalfeed | Kind::FreezeWalfeed => {
            let instance = victim();
            instance.walfeed.freeze();
            last();
            instance.walfeed.thaw();
        }
        Kind::CutPostgres => to_postgres().for_each(Proxy::cut),
        Kind::DelayPostgres | Kind::BlackHolePostgres => {
            to_postgres().for_each(Proxy::black_hole);
            last();
            to_postgres().for_each(Proxy::restore);
        }
        Kind::CutKafka => to_kafka().for_each(Proxy::cut),
        Kind::DelayKafka => {
            to_kafka().for_each(Proxy::black_hole);
            last();
            // A request or its answer is lost, and walfeed cannot tell which.
            to_kafka().for_each(Proxy::reset);
        }
        Kind::BlackHoleKafka => {
            to_kafka().for_each(Proxy::black_hole);
            last();
            // Old requests now arrive, late.
            to_kafka().for_each(Proxy::restore);
        }
        Kind::PauseBroker | Kind::FreezeBroker => {
            broker.freeze();
            last();
            broker.thaw();
        }
        Kind::KillBroker => {
            broker.kill();
            broker.start();
        }
        Kind::EndWalsender => primary.execute(&format!(
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots
             WHERE slot_name = '{SLOT}'"
        )),
        Kind::PausePrimary | Kind::FreezePrimary => {
            primary.freeze();
            last();
            primary.thaw();
        }
        Kind::KillPrimary => {
            primary.kill();
            primary.start();
        }
        Kind::RestartPrimary => primary.restart(),
        Kind::KillStandby => {
            databases.standby().kill();
            databases.standby().start();
        }
        Kind::Promote => {
            // Leaves the primary with commits that the standby will never have.
            databases.standby().kill();
            last();
            primary.kill();
            databases.standby().start();
            databases.promote();
        }
    }
}
