//! A loopback link that delays each direction by 10 ms, and holds at most 4 MB in flight.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(10);
/// Reading in ticks keeps the link's own use of CPU small.
const TICK: Duration = Duration::from_millis(1);
const MOST_IN_A_TICK: usize = 400_000;

pub struct Link {
    port: u16,
}

impl Link {
    /// It lasts as long as the process.
    pub fn to(target: u16) -> Link {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).unwrap();
                carry(client.try_clone().unwrap(), server.try_clone().unwrap());
                carry(server, client);
            }
        });
        Link { port }
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream) {
    let (sender, in_flight) = mpsc::sync_channel::<(Instant, Vec<u8>)>(10);
    thread::spawn(move || {
        let mut buffer = vec![0; MOST_IN_A_TICK];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + DELAY, buffer[..length].to_vec())).is_ok()
        {
            thread::sleep(TICK);
        }
    });
    thread::spawn(move || {
        to.set_nodelay(true).unwrap();
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
