//! Faults inside a connection, for the connections that a [`Proxy`] accepts from now on.

use std::sync::{Arc, Condvar, Mutex};

use super::scratch::lock;
use super::{Direction, Proxy, eventually};

/// Holds traffic back until it is dropped.
pub struct Valve(Arc<(Mutex<ValveState>, Condvar)>);

#[derive(Default)]
struct ValveState {
    holding: bool,
    open: bool,
}

impl Valve {
    #[track_caller]
    pub fn wait_until_holding(&self) {
        eventually("traffic to reach the valve", || lock(&self.0.0).holding);
    }
}

impl Drop for Valve {
    fn drop(&mut self) {
        lock(&self.0.0).open = true;
        self.0.1.notify_all();
    }
}

impl Proxy {
    /// Lets each connection carry up to `bytes` in one direction, and at least that less 64 KiB.
    pub fn pause_after(&self, direction: Direction, bytes: usize) -> Valve {
        let valve = Valve(Arc::default());
        let shared = valve.0.clone();
        self.intercept(move |_, way| {
            let (shared, mut carried) = (shared.clone(), 0);
            move |chunk: &mut Vec<u8>| {
                carried += chunk.len();
                if way == direction && carried > bytes {
                    let mut state = lock(&shared.0);
                    state.holding = true;
                    drop(shared.1.wait_while(state, |state| !state.open));
                }
            }
        });
        valve
    }

    /// Where the server sends `marker`, overwrites it and what follows with `replacement`.
    pub fn overwrite(&self, marker: &'static [u8], replacement: &'static [u8]) {
        self.intercept(move |_, way| {
            move |chunk: &mut Vec<u8>| {
                let found = memchr::memmem::find(chunk, marker);
                if let Some(at) = found.filter(|_| way == Direction::ToClient) {
                    chunk[at..at + replacement.len()].copy_from_slice(replacement);
                }
            }
        });
    }
}
