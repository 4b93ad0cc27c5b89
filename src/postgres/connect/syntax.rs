//! The two ways to write a connection string: a URL, and `key=value` pairs.
//!
//! A badly escaped password spills into whatever follows it. So no error here quotes the input,
//! and a URL that could be read in two ways is refused before its parts can reach a log.

use percent_encoding::percent_decode_str;

use super::parameters::is_known;
use crate::error::{Error, Result};

type Pairs = Vec<(String, String)>;

const ESCAPE: &str = "percent-encode the user name, password and database: write @ as %40, / as \
                      %2F, ? as %3F, & as %26 and % as %25; or keep the password in a file";
const QUOTE: &str = "write postgres://user@host:5432/database or host=... dbname=... user=...; put \
                     a value with spaces in single quotes, with \\' and \\\\ for ' and \\";

/// The parameters that `text` sets, in order. Their names are not checked yet.
pub fn parse(text: &str) -> Result<Pairs> {
    let text = text.trim();
    if text.starts_with("jdbc:") {
        return Err(Error::usage("the connection string is a JDBC URL")
            .with_fix("drop \"jdbc:\", as in postgresql://user@host:5432/database"));
    }
    match text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) {
        Some(rest) => url(rest),
        None => keywords(text),
    }
}

/// The `key=value` string that [`parse`] reads as `pairs`.
pub fn join(pairs: &[(String, String)]) -> String {
    let quoted = |text: &str| match text.is_empty() || text.contains(needs_quotes) {
        true => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        false => text.to_owned(),
    };
    let pairs = pairs.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
    pairs.collect::<Vec<_>>().join(" ")
}

fn needs_quotes(c: char) -> bool {
    c.is_whitespace() || c == '\'' || c == '\\'
}

fn url(text: &str) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    let (credentials, rest) = split_credentials(text)?;
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        authority.split(',').map(host_and_port).collect::<Result<_>>()?;

    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("password", password),
        ("user", user),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    for (name, value) in parts {
        if !value.is_empty() {
            pairs.push((name.to_owned(), decode(value)?));
        }
    }
    // A password before the "@" cannot have spilled into the query, unlike one inside it.
    let leading_password = (!password.is_empty()).then(|| pairs.remove(0));

    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) =
            parameter.split_once('=').ok_or_else(|| bad_url("a parameter without \"=\""))?;
        pairs.push(match (name, value) {
            ("ssl", "true") => ("sslmode".to_owned(), "require".to_owned()),
            _ => (decode(name)?, decode(value)?),
        });
    }
    if !pairs.iter().any(|(name, _)| name == "password") {
        pairs.extend(leading_password);
    }
    Ok(pairs)
}

/// Splits at the `@` that ends the credentials. Any other must be in a parameter's value.
fn split_credentials(text: &str) -> Result<(&str, &str)> {
    let starts_query =
        |&at: &usize| text[at + 1..].split_once('=').is_some_and(|(name, _)| is_known(name));
    let query = text.match_indices('?').map(|(at, _)| at).find(starts_query).unwrap_or(text.len());
    match text[..query].rfind('@') {
        None => Ok(("", text)),
        Some(at) if text[..at].contains(['@', '/']) => {
            Err(bad_url("an \"@\" or \"/\" that must be escaped"))
        }
        Some(at) => Ok((&text[..at], &text[at + 1..])),
    }
}

fn host_and_port(text: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = text.strip_prefix('[') else {
        return Ok(text.split_once(':').unwrap_or((text, "")));
    };
    bracketed
        .split_once("]:")
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .filter(|(host, _)| !host.is_empty())
        .ok_or_else(|| {
            Error::usage("the connection URL has a malformed IPv6 address")
                .with_fix("write it as in postgres://user@[2001:db8::1]:5432/database")
        })
}

fn decode(text: &str) -> Result<String> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return Err(bad_url("a \"%\" that starts no escape"));
    }
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| bad_url("an escape that is not UTF-8"))?.into_owned())
}

fn bad_url(fault: &str) -> Error {
    Error::usage(format!("the connection URL has {fault}")).with_fix(ESCAPE)
}

fn keywords(mut text: &str) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    while !text.is_empty() {
        let (name, rest) = text
            .split_once('=')
            .map(|(name, rest)| (name.trim_ascii_end(), rest.trim_ascii_start()))
            .filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)))
            .ok_or_else(|| {
                Error::usage(
                    "the connection string is neither a postgres:// URL nor key=value pairs",
                )
                .with_fix(QUOTE)
            })?;
        let (value, rest) = keyword_value(rest)?;
        pairs.push((name.to_owned(), value));
        text = rest.trim_ascii_start();
    }
    Ok(pairs)
}

/// The value at the start of `text`, and what follows it.
fn keyword_value(text: &str) -> Result<(String, &str)> {
    let quoted = text.starts_with('\'');
    let mut chars = text[usize::from(quoted)..].chars();
    let mut value = String::new();
    loop {
        match chars.next() {
            Some('\\') => value.extend(chars.next()),
            Some('\'') if quoted => break,
            Some(c) if quoted || !c.is_ascii_whitespace() => value.push(c),
            None if quoted => {
                return Err(
                    Error::usage("the connection string has an unclosed quote").with_fix(QUOTE)
                );
            }
            _ => break,
        }
    }
    Ok((value, chars.as_str()))
}
