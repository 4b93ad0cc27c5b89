//! Just enough HTTP for health checks, metrics and REST calls.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use super::PATIENCE;

/// The status and body of `GET path` at an address such as `127.0.0.1:9464`.
#[track_caller]
pub fn http_get(address: &str, path: &str) -> (u16, String) {
    try_http_get(address, path).expect(path)
}

/// The same, for a server that may not be listening yet.
pub fn try_http_get(address: &str, path: &str) -> io::Result<(u16, String)> {
    try_http(address, "GET", path, "")
}

/// Any request. Its body is JSON, or empty.
pub fn try_http(address: &str, method: &str, path: &str, body: &str) -> io::Result<(u16, String)> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    // An answer to HTTP/1.0 ends with the connection.
    let mut request = format!("{method} {path} HTTP/1.0\r\nHost: {address}\r\n");
    if !body.is_empty() {
        request += &format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len());
    }
    socket.write_all(format!("{request}\r\n{body}").as_bytes())?;
    let mut response = String::new();
    socket.read_to_string(&mut response)?;
    let parsed = response.split_once("\r\n\r\n").and_then(|(head, body)| {
        let status = head.split(' ').nth(1)?.parse().ok()?;
        // It must not be chunked, yet the schema registry's long ones are.
        let is_chunked = head.to_lowercase().contains("transfer-encoding: chunked");
        Some((
            status,
            if is_chunked {
                body.split("\r\n").skip(1).step_by(2).collect()
            } else {
                body.to_owned()
            },
        ))
    });
    parsed.ok_or_else(|| io::Error::other(format!("not an HTTP response: {response:?}")))
}
