//! Databases that are not in UTF-8, and money that is not in dollars.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn in_encoding(encoding: &str) -> BothPlugins {
    BothPlugins::on(Postgres::shared().database_with(&format!("ENCODING '{encoding}'")))
}

#[test]
fn names_and_values_are_converted_to_utf8() {
    for (encoding, word) in [("LATIN1", "señal"), ("EUC_JP", "表示ソ")] {
        let both = in_encoding(encoding);
        both.db.execute(&format!(
            "CREATE DOMAIN {word} AS int;
             CREATE TABLE notes ({word} text PRIMARY KEY, list text[], n {word})"
        ));
        both.catch_up();
        both.db.execute(&format!("INSERT INTO notes VALUES ('{word}''', '{{{word}}}', 1)"));

        both.catch_up();

        let text = format!("{word}'");
        let row = json!({word: text, "list": [word], "n": 1});
        assert_eq!(both.events("notes"), [json!(["c", {word: text}, null, row])]);
    }
}

#[test]
fn sql_ascii_passes_as_utf8_and_other_bytes_are_never_replaced() {
    let mut both = in_encoding("SQL_ASCII");
    both.db.execute("CREATE TABLE notes (id int PRIMARY KEY, body text)");
    both.catch_up();
    both.db.execute("INSERT INTO notes VALUES (1, 'señal')");
    both.catch_up();
    both.db.execute(r"INSERT INTO notes VALUES (2, convert_from('\xe9', 'SQL_ASCII'))");

    for walfeed in both.catch_up_exits_with(1) {
        let log = walfeed.log();
        assert!(log.contains("public.notes: the value of column body is not valid UTF-8"), "{log}");
    }

    both.configure(&[], "dead_letter_topic = '{name}.dead'");
    both.catch_up();
    assert_eq!(both.events("notes"), [json!(["c", {"id": 1}, null, {"id": 1, "body": "señal"}])]);
    for letters in both.records_in("dead") {
        assert_eq!(letters[0].json()["row"], json!({"id": "2", "body": {"base64": "6Q=="}}));
    }
}

/// A server reads `LOCPATH` when it starts, so the locales need not be installed.
#[test]
fn money_has_the_fraction_digits_of_its_locale() {
    let postgres = Postgres::private();
    let locales = postgres.data_dir().join("locales");
    std::fs::create_dir(&locales).unwrap();
    let cases = [("yen", 0, "-1234568"), ("dinar", 3, "-1234567.891")];
    for (name, digits, _) in cases {
        compile_locale(&locales, name, digits);
    }
    postgres.stop_fast();
    postgres.start_with_env(&[("LOCPATH", locales.to_str().unwrap())]);

    for (name, _, expected) in cases {
        let both = BothPlugins::on(postgres.database());
        postgres.execute(&format!("ALTER DATABASE {} SET lc_monetary = {name}", both.db.name()));
        both.db.execute("CREATE TABLE tills (id int PRIMARY KEY, sum money)");
        both.catch_up();
        both.db.execute("INSERT INTO tills VALUES (1, -1234567.891)");
        assert!(both.db.value("SELECT sum FROM tills").starts_with("(1.234.56"));

        both.catch_up();

        assert_eq!(both.events("tills")[0][3]["sum"], expected);
    }
}

/// A locale that groups with dots, and writes a debt in parentheses.
fn compile_locale(directory: &std::path::Path, name: &str, digits: u32) {
    let sources = Scratch::new("locale");
    let definition = format!(
        "LC_MONETARY\nint_curr_symbol \"XXX \"\ncurrency_symbol \"k.\"\nmon_decimal_point \",\"\n\
         mon_thousands_sep \".\"\nmon_grouping 3\npositive_sign \"\"\nnegative_sign \"-\"\n\
         int_frac_digits {digits}\nfrac_digits {digits}\np_cs_precedes 0\np_sep_by_space 1\n\
         n_cs_precedes 0\nn_sep_by_space 1\np_sign_posn 1\nn_sign_posn 0\nEND LC_MONETARY\n"
    );
    let characters: String = (0..128).map(|c| format!("<U{c:04X}> \\x{c:02x}\n")).collect();
    let charmap = format!("<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{characters}END CHARMAP\n");
    let mut command = Command::new("localedef");
    command.args(["-c", "-i", &sources.write("definition", definition)]);
    command.args(["-f", &sources.write("charmap", charmap)]).arg(directory.join(name));
    // It reports the missing categories as a failure, and writes the locale all the same.
    let output = command.output().expect("localedef, which comes with glibc");
    assert!(directory.join(name).join("LC_MONETARY").exists(), "{output:?}");
}

#[test]
fn a_message_prefix_is_matched_whatever_the_encoding() {
    for plugin in ["pgoutput", "test_decoding"] {
        let pipeline =
            Pipeline::on(Postgres::shared().database_with("ENCODING 'LATIN1'"), &Kafka::shared());
        let args = ["--plugin", plugin, "--message-prefix", "señal"];
        pipeline.catch_up(&args);
        pipeline.db.execute("SELECT pg_logical_emit_message(true, 'señal', 'hi')");

        pipeline.catch_up(&args);

        let records = pipeline.kafka.read(&format!("{}.message", pipeline.name));
        assert_eq!(records[0].json()["message"]["prefix"], "señal");
    }
}

#[test]
fn a_character_that_unicode_lacks_stops_the_run_until_its_row_is_corrected() {
    let pipeline =
        Pipeline::on(Postgres::shared().database_with("ENCODING 'WIN1252'"), &Kafka::shared());
    let args = ["--snapshot", "initial"];
    pipeline.db.execute("CREATE TABLE notes (id int PRIMARY KEY, body text)");
    pipeline.catch_up(&args);
    pipeline.db.execute("INSERT INTO notes VALUES (1, 'before')");
    pipeline.db.execute(r"INSERT INTO notes VALUES (2, convert_from('\x81', 'WIN1252'))");
    pipeline.db.execute("INSERT INTO notes VALUES (3, 'after')");

    pipeline.refuses_to_run(&args, "cannot convert a row");
    pipeline.db.execute("UPDATE notes SET body = '?' WHERE id = 2");
    pipeline.reset();
    pipeline.catch_up(&args);

    let ops: Vec<_> = pipeline
        .events("notes")
        .iter()
        .map(|event| json!([event["op"], event["after"]["id"]]))
        .collect();
    assert_eq!(ops, [json!(["c", 1]), json!(["r", 2]), json!(["r", 3])]);
}
