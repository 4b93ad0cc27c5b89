//! What a test borrows from the machine (directories, ports, names) and the watchdog that gives it back.

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// A shell that outlives this process just long enough to end its children and remove `root`.
struct Watchdog {
    root: PathBuf,
    shell: Child,
}

static WATCHDOG: LazyLock<Watchdog> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("walfeed-test-").tempdir().unwrap().keep();
    // Under root, PostgreSQL runs as another user and must reach its own directory in here.
    fs::set_permissions(&root, Permissions::from_mode(0o711)).unwrap();
    let shell = Command::new("sh")
        .args(["-c", include_str!("watchdog.sh"), "watchdog"])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("start the watchdog");
    Watchdog { root, shell }
});

/// Sends one line to `watchdog.sh`. A single short write to a pipe is atomic, so threads need no lock.
pub(super) fn tell_watchdog(line: &str) {
    let mut input = WATCHDOG.shell.stdin.as_ref().unwrap();
    input.write_all(format!("{line}\n").as_bytes()).expect("the watchdog is gone");
}

/// An empty directory that is removed on drop, or else when this process ends.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(label: &str) -> Scratch {
        let path = WATCHDOG.root.join(unique_name(label));
        fs::create_dir(&path).unwrap();
        Scratch(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Writes a file that only its owner can read, as keys and password files must be, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        path.display().to_string()
    }

    /// The text of a file, which is empty until the file exists.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.join(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// `prefix` and a number. All have the same width, so that no name is the beginning of another.
pub fn unique_name(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}_{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A loopback TCP port that stays ours while its server is down.
///
/// It lies below the range that the kernel gives to outgoing connections, and holding the UDP port of the
/// same number keeps other test processes off it.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for _ in 0..1000 {
        let address = (Ipv4Addr::LOCALHOST, rand::random_range(12_000..32_000));
        // Never listen here: a child being spawned by another thread would keep the probe open for a moment.
        if let Ok(claim) = UdpSocket::bind(address)
            && can_bind(address)
        {
            lock(&CLAIMS).push(claim);
            return address.1;
        }
    }
    panic!("found no free port on loopback");
}

fn can_bind(address: (Ipv4Addr, u16)) -> bool {
    let probe = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    probe.set_reuse_address(true).unwrap();
    probe.bind(&SocketAddr::from(address).into()).is_ok()
}

/// A directory that `./dev` installed and named in `variable`.
pub(super) fn installed(variable: &str) -> PathBuf {
    match std::env::var_os(variable).map(PathBuf::from) {
        Some(path) if path.is_dir() => path,
        _ => panic!(
            "{variable} names no directory. Run ./dev test, or eval \"$(./dev env)\" before cargo"
        ),
    }
}

/// Locks a mutex even if a failed test held it, so that one failure does not become many.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
