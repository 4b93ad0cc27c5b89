//! Headless Chromium, driven through WebDriver.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use super::{PATIENCE, Process, Scratch, Signal, eventually, free_port};

/// With the pipe, the browser ends when its driver does. The rest keeps it off the network.
const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    _home: Scratch,
}

impl Browser {
    pub fn start() -> Browser {
        let (port, home) = (free_port(), Scratch::new("browser"));
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("HOME", home.path());
        let driver = Process::spawn_logged(&mut command, &home.join("log"), Signal::SIGKILL);
        eventually("chromedriver to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let profile = format!("--user-data-dir={}", home.join("profile").display());
        let as_root = nix::unistd::geteuid().is_root().then_some("--no-sandbox");
        let args: Vec<&str> = FLAGS.iter().copied().chain([&*profile]).chain(as_root).collect();
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session =
            request(port, "POST", "/session", &json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        Browser { port, session, _driver: driver, _home: home }
    }

    /// Sends a WebDriver command, such as `url`.
    pub fn command(&self, name: &str, parameters: Value) -> Value {
        request(self.port, "POST", &format!("{}/{name}", self.session), &parameters)
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the element is visible and shows `text`, and returns all that it shows.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) -> String {
        let element = format!("document.querySelector({selector:?})");
        eventually(&format!("{selector} to show {text:?}"), || {
            let shown =
                self.evaluate(&format!("{element}.checkVisibility() && {element}.innerText"));
            shown.as_str().filter(|shown| shown.contains(text)).map(String::from)
        })
    }

    /// What the console has shown since the last call: script errors and refusals by policy.
    pub fn console(&self) -> Value {
        self.command("se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            request(self.port, "DELETE", &self.session, &json!({}));
        }
    }
}

fn request(port: u16, method: &str, path: &str, body: &Value) -> Value {
    let (mut socket, body) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), body.to_string());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n");
    write!(socket, "{head}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    // The driver keeps the connection open, so the answer ends where its JSON does.
    let mut reader = BufReader::new(socket);
    let head: Vec<_> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut values = serde_json::Deserializer::from_reader(reader).into_iter::<Value>();
    let mut answer = values.next().unwrap().unwrap();
    assert!(head[0].contains("200"), "{path}: {answer}");
    answer["value"].take()
}
