//! The page at `/`, in a real browser.

use serde_json::json;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn the_page_follows_a_pipeline_through_a_stop_and_says_when_it_loses_the_process() {
    let pipeline = Pipeline::new();
    pipeline.db.execute(&format!(
        "CREATE TABLE \"{MARKUP}\" (id text PRIMARY KEY, note text);
         CREATE TABLE kites (id int PRIMARY KEY);
         INSERT INTO kites SELECT generate_series(1, 1200)"
    ));
    let mut walfeed = pipeline.start(&[Probe::HTTP, "--snapshot=initial"]);
    let (address, browser) = (Probe::of(&mut walfeed).address, Browser::start());

    browser.command("url", json!({"url": format!("http://{address}/")}));

    browser.wait_for("#state", "Streaming");
    browser.wait_for("#throughput", "1,200 events and");
    let tables = browser.wait_for("#tables", MARKUP);
    let busiest = tables.lines().next().unwrap();
    assert!(busiest.starts_with("public.kites") && busiest.ends_with("1,200"), "{tables}");
    let drawn = "[...document.querySelectorAll('.curve')].filter(c => c.getTotalLength()).length";
    eventually("three plots", || browser.evaluate(drawn) == 3);
    let filter = browser.command("element", json!({"using": "css selector", "value": "#filter"}));
    let filter = filter.as_object().unwrap().values().next().unwrap().as_str().unwrap();
    browser.command(&format!("element/{filter}/value"), json!({"text": "KIT"}));
    browser.wait_for("#table-count", "1 of 2");

    pipeline
        .db
        .execute(&format!("INSERT INTO \"{MARKUP}\" VALUES ('secret', repeat('x', 3000000))"));
    browser.wait_for("#state", "Stopped");
    browser.wait_for("#cause", MARKUP);
    browser.wait_for("#fix", "walfeed skip");
    assert!(!browser.wait_for("body", "").contains("secret"));
    assert_eq!(browser.evaluate("document.images.length"), 0);
    let asked = "[...new Set(performance.getEntriesByType('resource').map(entry => entry.name))]";
    assert_eq!(browser.evaluate(asked), json!([format!("http://{address}/page.json")]));
    assert_eq!(browser.console(), json!([]));
    let markup = "(() => { try { document.body.innerHTML = '' } catch (e) { return e.name } })()";
    assert_eq!(browser.evaluate(markup), "TypeError", "the policy is in force");

    // Its socket still takes connections, so only a deadline notices this.
    walfeed.freeze();
    browser.wait_for("#state", "No contact");
    walfeed.thaw();
    browser.wait_for("#state", "Stopped");
}
