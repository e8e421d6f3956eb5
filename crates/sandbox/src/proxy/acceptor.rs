//! One thread that accepts on any number of listeners, and gives each connection a thread of its own.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

const MAX_CONNECTIONS: usize = 512;
/// The pause after a failed `accept`, which usually means that descriptors have run out.
const BACK_OFF: Duration = Duration::from_millis(20);

type Handler = Arc<dyn Fn(TcpStream) -> io::Result<()> + Send + Sync>;

pub(super) struct Acceptor {
    added: mpsc::Sender<(TcpListener, Handler)>,
    wake: UnixStream,
    thread: thread::JoinHandle<io::Result<()>>,
}

impl Acceptor {
    pub(super) fn start() -> io::Result<Self> {
        let ((added, arrivals), (wake, woken)) = (mpsc::channel(), UnixStream::pair()?);
        let thread = thread::Builder::new().spawn(move || accept(&arrivals, &woken))?;
        Ok(Self { added, wake, thread })
    }

    pub(super) fn add(
        &self,
        listener: TcpListener,
        handler: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        self.added.send((listener, Arc::new(handler))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        (&self.wake).write_all(&[0])
    }

    /// Closes every listener. Dropping does so too.
    pub(super) fn close(&self) {
        let _ = self.wake.shutdown(Shutdown::Both);
    }

    /// The same, and returns once their ports are free.
    pub(super) fn end(self) {
        self.close();
        let _ = self.thread.join();
    }
}

fn accept(arrivals: &mpsc::Receiver<(TcpListener, Handler)>, mut woken: &UnixStream) -> io::Result<()> {
    // Each connection holds `open`, so its count is theirs.
    let (mut listeners, open) = (Vec::<(TcpListener, Handler)>::new(), Arc::new(()));
    loop {
        let mut watched: Vec<PollFd> = listeners.iter().map(|(l, _)| PollFd::new(l, PollFlags::IN)).collect();
        watched.push(PollFd::new(woken, PollFlags::IN));
        retry_on_intr(|| poll(&mut watched, None))?;
        let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        for ((listener, handler), _) in listeners.iter().zip(&ready).filter(|(_, ready)| **ready) {
            match listener.accept() {
                Ok((client, _)) if Arc::strong_count(&open) <= MAX_CONNECTIONS => {
                    let (handler, counted) = (handler.clone(), open.clone());
                    let _ = thread::Builder::new().spawn(move || {
                        let _counted = counted;
                        client.set_nonblocking(false).and_then(|()| handler(client))
                    });
                }
                Ok(_) => {}
                Err(_) => thread::sleep(BACK_OFF),
            }
        }
        if ready.last() == Some(&true) {
            if woken.read(&mut [0; 64])? == 0 {
                return Ok(());
            }
            listeners.extend(arrivals.try_iter());
        }
    }
}
