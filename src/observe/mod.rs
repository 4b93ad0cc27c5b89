//! What the process tells of itself: logs, health and metrics. None of it holds row data.

mod health;
pub mod http;
pub mod log;
mod progress;

pub use health::{Health, Phase};
pub use progress::Progress;
