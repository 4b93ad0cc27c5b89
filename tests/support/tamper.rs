//! Faults inside a connection, for the connections that a [`Proxy`] accepts from now on.

use std::sync::atomic::{AtomicUsize, Ordering};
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
    pub fn is_holding(&self) -> bool {
        lock(&self.0.0).holding
    }

    #[track_caller]
    pub fn wait_until_holding(&self) {
        eventually("traffic to reach the valve", || self.is_holding());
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
        self.pause_when(direction, move || {
            let mut carried = 0;
            move |chunk| {
                carried += chunk.len();
                carried > bytes
            }
        })
    }

    /// Lets `marker` pass in one direction so many `times`, and then stops each connection that carries it.
    pub fn pause_at(&self, direction: Direction, marker: &'static str, times: usize) -> Valve {
        let seen = Arc::new(AtomicUsize::new(0));
        self.pause_when(direction, move || {
            let seen = seen.clone();
            move |chunk| {
                memchr::memmem::find(chunk, marker.as_bytes()).is_some()
                    && seen.fetch_add(1, Ordering::SeqCst) >= times
            }
        })
    }

    /// `make` gives each connection the test for its chunks.
    fn pause_when<T>(
        &self,
        direction: Direction,
        make: impl Fn() -> T + Send + Sync + 'static,
    ) -> Valve
    where
        T: FnMut(&[u8]) -> bool + Send + 'static,
    {
        let valve = Valve(Arc::default());
        let shared = valve.0.clone();
        self.intercept(move |_, way| {
            let (shared, mut is_due) = (shared.clone(), make());
            move |chunk: &mut Vec<u8>| {
                if way == direction && is_due(chunk) {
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
