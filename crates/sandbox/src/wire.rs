//! Messages over a Unix socket: a length, then JSON, with descriptors attached.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_MESSAGE_BYTES: u32 = 64 << 20;
const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(8));
const CLOSE_ON_EXEC: RecvFlags = cfg_select! {
    target_os = "linux" => RecvFlags::CMSG_CLOEXEC,
    _ => RecvFlags::empty(),
};

pub fn send(mut socket: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes();
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !attached.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::Error::other("too many descriptors"));
    }
    // The descriptors ride on one byte of their own, which cannot be sent in part.
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty()))?;
    socket.write_all(&[&length, body.as_slice()].concat())
}

/// Reads one message and its descriptors. A closed socket is [`io::ErrorKind::UnexpectedEof`].
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, CLOSE_ON_EXEC))?;
    let mut fds = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            fds.extend(received);
        }
    }
    if CLOSE_ON_EXEC.is_empty() {
        fds.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    }
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other("message too long"));
    }
    // The length is only the sender's word, and the sender may be in a sandbox.
    let mut body = Vec::with_capacity(length.min(64 << 10) as usize);
    socket.take(length.into()).read_to_end(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds))
}
