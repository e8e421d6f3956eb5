//! Where a server process listens: a port on loopback and, for `hobble serve`, a socket in the private state folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::unix::net::UnixListener;

use hobble_broker::{DEFAULT_PORT, Machine, Served};
use hobble_policy::{create_private_dir, random_name};
use rustix::io::Errno;

use crate::WebError;

/// How often the kernel may offer a port that turns out to be taken on `::1`.
const TRIES: usize = 8;

pub(crate) struct Listeners {
    pub(crate) served: Served,
    pub(crate) ports: Vec<TcpListener>,
    pub(crate) socket: Option<UnixListener>,
}

impl Listeners {
    /// Without a `port`, it takes the default one, or else any.
    pub(crate) fn bind(port: Option<u16>) -> Result<Self, WebError> {
        let wanted = port.unwrap_or(DEFAULT_PORT);
        let mut bound = Self::on_loopback(wanted);
        for _ in 0..TRIES {
            let is_taken = bound.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
            if is_taken && matches!(port, None | Some(0)) {
                bound = Self::on_loopback(0);
            }
        }
        bound.map_err(|cause| WebError::Listen { port: wanted, cause })
    }

    /// A browser tries `::1` first for a name under `.localhost`, so whoever held the port there would serve it.
    fn on_loopback(port: u16) -> io::Result<Self> {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = first.local_addr()?.port();
        let lacks_ipv6 = |error: &io::Error| {
            matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL))
        };
        let ports = match TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
            Err(error) if lacks_ipv6(&error) => vec![first],
            second => vec![first, second?],
        };
        let name = format!("hobble-{:.16}.localhost", random_name()?);
        Ok(Self { served: Served { port, name, public: None }, ports, socket: None })
    }

    /// Makes this the server that other hobble processes link to and that has the socket, for as long as the result
    /// is held. `None` if another `hobble serve` is that.
    pub(crate) fn claim(&mut self, machine: &Machine) -> Result<Option<File>, WebError> {
        let (folder, path) = (machine.places.dashboard(), machine.places.dashboard_socket());
        let failed = |cause| WebError::Files { path: folder.clone(), cause };
        create_private_dir(&folder).map_err(failed)?;
        let mut file = File::options().append(true).create(true).open(folder.join("port")).map_err(failed)?;
        if file.try_lock().is_err() {
            return Ok(None);
        }
        file.set_len(0).map_err(failed)?;
        self.served.public = machine.settings.dashboard_url.clone();
        // An earlier process's. If it cannot be removed, binding says so.
        let _ = fs::remove_file(&path);
        self.socket = match UnixListener::bind(&path) {
            Ok(socket) => Some(socket),
            Err(cause) if self.served.public.is_some() => return Err(WebError::Socket { path, cause }),
            // The port does for everything else.
            Err(_) => None,
        };
        let record = serde_json::to_vec(&self.served).map_err(io::Error::from);
        record.and_then(|record| file.write_all(&record)).map_err(failed)?;
        Ok(Some(file))
    }
}
