//! Keys and replica identities.

use super::*;

#[test]
fn every_unfit_table_is_listed_and_its_fix_works() {
    let pipeline = with_kites(Pipeline::new());
    pipeline.db.execute(
        "CREATE TABLE \"Scraps\" (n int);
         CREATE TABLE late (id int PRIMARY KEY DEFERRABLE);
         CREATE TABLE tides (id int) PARTITION BY RANGE (id);
         CREATE TABLE tides_all PARTITION OF tides DEFAULT;
         CREATE TABLE coded (id int PRIMARY KEY, code int NOT NULL UNIQUE);
         ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key;
         CREATE UNLOGGED TABLE drafts (id int PRIMARY KEY)",
    );

    let report = check(&pipeline, &["--table", "public.*,Kites"]);

    assert_eq!(report.failures(), ["tables"; 5]);
    assert!(report.has("failure", "tables", "no table public.Kites").advises("public.kites"));
    for words in ["Scraps has no", "deferrable", "partition public.tides_all", "key column id"] {
        pipeline.db.execute(report.has("failure", "tables", words).statement());
    }
    pipeline.db.execute(report.has("warning", "tables", "unlogged").statement());
    check(&pipeline, &[]).assert_ready().has("ok", "tables", "6 tables can");
    pipeline.catch_up(&[]);

    // As in a run, a stray table that a wildcard comes to match stops nothing.
    pipeline.db.execute("CREATE TABLE stray (n int)");
    check(&pipeline, &[]).assert_ready().has("warning", "tables", "public.stray");
    check(&pipeline, &["--table", "nowhere.*"]).has("warning", "tables", "no table is selected");
}
