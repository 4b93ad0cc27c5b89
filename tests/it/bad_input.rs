//! Bad input gets its cause, its fix and the right exit code, and confirms nothing.

mod config_file;
mod kafka;
mod postgres;
mod settings;

use crate::support::*;

fn with_table(pipeline: Pipeline) -> Pipeline {
    pipeline.db.execute("CREATE TABLE kites (id int PRIMARY KEY)");
    pipeline
}

#[track_caller]
fn assert_needs_operator(pipeline: &Pipeline, extra: &[&str], words: &[&str]) {
    pipeline.run_command(extra).arg("--until-caught-up").fails_with(1, words);
}

#[track_caller]
fn assert_bad_usage(pipeline: &Pipeline, extra: &[&str], words: &[&str]) {
    pipeline.run_command(extra).fails_with(2, words);
}
