//! Waiting on a condition, with a deadline.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// The usual deadline. It is generous because only a failing test waits for all of it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What a condition returns: a `bool`, or an `Option` of the thing waited for.
pub trait Outcome {
    type Value;
    fn ready(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn ready(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn ready(self) -> Option<T> {
        self
    }
}

/// Waits until `condition` holds, and panics naming `what` after [`PATIENCE`].
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, condition: impl FnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, what, condition)
}

#[track_caller]
pub fn eventually_within<O: Outcome>(
    limit: Duration,
    what: &str,
    condition: impl FnMut() -> O,
) -> O::Value {
    match poll(limit, condition) {
        Some(value) => value,
        None => panic!("gave up after {limit:?} waiting for: {what}"),
    }
}

/// Asserts that `condition` keeps holding for `period`: the way to show that something does not happen.
#[track_caller]
pub fn throughout(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    assert!(
        poll(period, || !condition()).is_none(),
        "stopped being true within {period:?}: {what}"
    );
}

/// Asks often at first and then less often, so that short waits are quick and long ones are cheap.
pub(super) fn poll<O: Outcome>(
    limit: Duration,
    mut condition: impl FnMut() -> O,
) -> Option<O::Value> {
    let start = Instant::now();
    loop {
        if let Some(value) = condition().ready() {
            return Some(value);
        }
        if start.elapsed() >= limit {
            return None;
        }
        thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

/// Runs `future` on the harness's one small runtime. `None` means that `limit` passed first.
pub(super) fn block_on<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(async { tokio::time::timeout(limit, future).await.ok() })
}
