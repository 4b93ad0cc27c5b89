//! A loopback TCP proxy that fails the way networks do.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};

use socket2::SockRef;

use super::scratch::lock;
use super::{eventually, free_port};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    ToServer,
    ToClient,
}

type Hook = Box<dyn FnMut(&mut Vec<u8>) + Send>;
type HookMaker = Arc<dyn Fn(usize, Direction) -> Hook + Send + Sync>;

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    listening: Mutex<Option<(Arc<TcpListener>, JoinHandle<()>)>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target: u16,
    accepted: usize,
    /// The sockets of each open connection, by its number.
    open: BTreeMap<usize, Vec<Arc<TcpStream>>>,
    /// Connections numbered below this pass nothing.
    silent_below: usize,
    hooks: Option<HookMaker>,
}

impl Proxy {
    /// A proxy to a port on loopback.
    pub fn to(target: u16) -> Proxy {
        let proxy =
            Proxy { port: free_port(), shared: Arc::default(), listening: Mutex::new(None) };
        proxy.retarget(target);
        proxy.restore();
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many connections it has accepted so far.
    pub fn connections(&self) -> usize {
        lock(&self.shared.state).accepted
    }

    /// Sends new connections elsewhere, as a changed DNS name would.
    pub fn retarget(&self, target: u16) {
        self.shared.change(|state| state.target = target);
    }

    /// Closes every open connection. New ones still pass.
    pub fn cut(&self) {
        self.shared.change(|state| {
            std::mem::take(&mut state.open).values().for_each(|sockets| close(sockets))
        });
    }

    /// Keeps sockets open but passes nothing, not even a close, on open and new connections.
    pub fn black_hole(&self) {
        self.shared.change(|state| state.silent_below = usize::MAX);
    }

    /// Black-holes only the open connections, as a firewall that forgot them would.
    pub fn black_hole_open_connections(&self) {
        self.shared.change(|state| state.silent_below = state.accepted);
    }

    /// Stops listening, so that new connections are refused. Open ones go on.
    pub fn refuse(&self) {
        if let Some((listener, acceptor)) = lock(&self.listening).take() {
            // This makes the blocked `accept` fail.
            let _ = SockRef::from(&*listener).shutdown(Shutdown::Both);
            let _ = acceptor.join();
        }
    }

    /// Ends refusing and black-holing. What was held back now arrives, as TCP would resend it.
    pub fn restore(&self) {
        self.shared.change(|state| state.silent_below = 0);
        lock(&self.listening).get_or_insert_with(|| {
            let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).ok();
            let listener = Arc::new(eventually("the proxy's port", bind));
            let (shared, incoming) = (self.shared.clone(), listener.clone());
            (listener, thread::spawn(move || shared.accept(&incoming)))
        });
    }

    /// Calls `make` for each direction of each new connection, with the connection's number. The hook that it
    /// returns sees every chunk read, which need not be a whole message. It may change or empty the chunk, or
    /// block to delay that direction.
    pub fn intercept<H>(&self, make: impl Fn(usize, Direction) -> H + Send + Sync + 'static)
    where
        H: FnMut(&mut Vec<u8>) + Send + 'static,
    {
        let hooks: HookMaker = Arc::new(move |number, direction| Box::new(make(number, direction)));
        self.shared.change(|state| state.hooks = Some(hooks));
    }

    /// Back to no connections, no hooks and no faults.
    pub fn reset(&self) {
        self.shared.change(|state| state.hooks = None);
        self.cut();
        self.restore();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.cut();
    }
}

impl Shared {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.changed.notify_all();
        result
    }

    fn accept(self: Arc<Self>, listener: &TcpListener) {
        while let Ok((client, _)) = listener.accept() {
            let client = Arc::new(client);
            let number = self.change(|state| {
                state.open.insert(state.accepted, vec![client.clone()]);
                state.accepted += 1;
                state.accepted - 1
            });
            let shared = self.clone();
            thread::spawn(move || {
                shared.serve(number, &client);
                shared.change(|state| state.open.remove(&number).inspect(|sockets| close(sockets)));
            });
        }
    }

    fn serve(&self, number: usize, client: &TcpStream) -> Option<()> {
        self.wait_for_passage(number)?;
        let (target, hooks) = self.change(|state| (state.target, state.hooks.clone()));
        let server = Arc::new(TcpStream::connect((Ipv4Addr::LOCALHOST, target)).ok()?);
        self.change(|state| {
            state.open.get_mut(&number).map(|sockets| sockets.push(server.clone()))
        })?;
        let [outward, inward] = [Direction::ToServer, Direction::ToClient]
            .map(|way| hooks.as_ref().map(|make| make(number, way)));
        thread::scope(|scope| {
            scope.spawn(|| self.pump(number, client, &server, outward));
            self.pump(number, &server, client, inward)
        })
    }

    fn pump(
        &self,
        number: usize,
        mut from: &TcpStream,
        mut to: &TcpStream,
        mut hook: Option<Hook>,
    ) -> Option<()> {
        to.set_nodelay(true).ok();
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let mut chunk = buffer[..length].to_vec();
            if let Some(hook) = hook.as_mut().filter(|_| length > 0) {
                hook(&mut chunk);
            }
            self.wait_for_passage(number)?;
            if length == 0 || to.write_all(&chunk).is_err() {
                return to.shutdown(Shutdown::Write).ok();
            }
        }
    }

    /// Blocks while the connection is black-holed, and returns `None` once it is cut.
    fn wait_for_passage(&self, number: usize) -> Option<()> {
        let held =
            |state: &mut State| number < state.silent_below && state.open.contains_key(&number);
        self.changed
            .wait_while(lock(&self.state), held)
            .unwrap()
            .open
            .contains_key(&number)
            .then_some(())
    }
}

fn close(sockets: &[Arc<TcpStream>]) {
    for socket in sockets {
        let _ = socket.shutdown(Shutdown::Both);
    }
}
