//! The directory where transactions wait, and where keys are sorted.

use std::io;

use super::report::{Report, Verdict};
use crate::change::Plugin;
use crate::source::{Options, Scratch};

pub fn check(scratch: &Scratch, options: &Options, report: &mut Report) {
    // Otherwise only comparisons and prepared transactions use it.
    let needed = options.streaming || options.plugin == Plugin::TestDecoding;
    let free = match free_bytes(scratch) {
        Ok(free) => free,
        Err(error) => {
            report.error("scratch", Verdict::failure_if(needed), &scratch.failure(error));
            return;
        }
    };
    let summary =
        format!("{} is writable, with {} MB free", scratch.directory.display(), free >> 20);
    if needed && free < scratch.limit {
        report
            .warn(
                "scratch",
                format!("{summary}, less than the limit of {} MB", scratch.limit >> 20),
            )
            .fix("lower scratch_limit_mb, or set scratch_dir to a larger disk");
    } else {
        report.ok("scratch", summary);
    }
}

/// Tries a file that has no name, as a run's have.
fn free_bytes(scratch: &Scratch) -> io::Result<u64> {
    let space = rustix::fs::fstatvfs(tempfile::tempfile_in(&scratch.directory)?)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}
