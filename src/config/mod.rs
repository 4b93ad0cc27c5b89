//! Settings: flags, then `WALFEED_*` variables, then the config file.

mod audit;
mod flags;
mod load;
mod outbox;
mod properties;
mod references;
mod rules;
mod settings;
mod variables;

pub use flags::{CommonFlags, PipelineFlags, RunFlags, SelectionFlags};
pub use load::{check_text, load};
pub use properties::parse_properties;
pub use settings::{
    CatchUp, Delivery, LogFormat, Origin, Settings, Snapshot, own_name, own_publications, slot_name,
};
pub use variables::check_variables;
