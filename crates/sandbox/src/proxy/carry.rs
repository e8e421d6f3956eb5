//! Carries bytes both ways between two connections.

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::thread;

/// Most connections end before this, and never need a pipe.
const SMALL_BYTES: u64 = 256 << 10;

pub(super) fn both_ways(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let one_way = |from: &TcpStream, to: &TcpStream| {
        let _ = to.shutdown(if copy(from, to).is_ok() { Shutdown::Write } else { Shutdown::Both });
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || one_way(client, server))?;
        one_way(server, client);
        Ok(())
    })
}

fn copy(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    if io::copy(&mut (&mut from).take(SMALL_BYTES), &mut to)? < SMALL_BYTES {
        return Ok(());
    }
    copy_in_bulk(from, to)
}

/// Through a pipe, so that the bytes stay in the kernel.
#[cfg(target_os = "linux")]
fn copy_in_bulk(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    use rustix::io::retry_on_intr;
    use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

    const PIPE_BYTES: usize = 1 << 20;
    let (outlet, inlet) = io::pipe()?;
    let _ = fcntl_setpipe_size(&inlet, PIPE_BYTES);
    loop {
        let mut held = retry_on_intr(|| splice(from, None, &inlet, None, PIPE_BYTES, SpliceFlags::MOVE))?;
        if held == 0 {
            return Ok(());
        }
        while held > 0 {
            held -= retry_on_intr(|| splice(&outlet, None, to, None, held, SpliceFlags::MOVE))?;
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn copy_in_bulk(from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    io::copy(&mut io::BufReader::with_capacity(SMALL_BYTES as usize, from), &mut to).map(drop)
}
