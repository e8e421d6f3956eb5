//! JSON-RPC over two pipes. Each has a thread, so that an agent which stops reading cannot stop hobble.

use std::io::{self, BufRead, PipeWriter, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Scope;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::read_message;

const MAX_UNSENT: usize = 1024;
const NO_SUCH_METHOD: i32 = -32601;

/// With a method it is a request, or without an id a notification. Otherwise it is a response.
#[derive(Deserialize)]
pub(super) struct Message {
    pub(super) id: Option<Value>,
    pub(super) method: Option<String>,
    #[serde(default)]
    pub(super) params: Value,
    #[serde(default)]
    pub(super) result: Value,
    pub(super) error: Option<Value>,
}

pub(super) struct Link {
    outgoing: SyncSender<Value>,
    pub(super) incoming: Receiver<io::Result<Message>>,
    requests: u64,
}

impl Link {
    /// Starts the two threads, which end once the agent has, and this is dropped.
    pub(super) fn open<'scope>(
        scope: &'scope Scope<'scope, '_>,
        mut input: PipeWriter,
        mut output: impl BufRead + Send + 'scope,
    ) -> Self {
        let ((outgoing, unsent), (post, incoming)) = (mpsc::sync_channel(MAX_UNSENT), mpsc::sync_channel(0));
        scope.spawn(move || {
            unsent.iter().try_for_each(|message| input.write_all(format!("{message}\n").as_bytes()))
        });
        scope.spawn(move || {
            std::iter::from_fn(|| read_message(&mut output).transpose()).all(|read| post.send(read).is_ok())
        });
        Self { outgoing, incoming, requests: 0 }
    }

    /// Sends a request, and gives the id that the response will have.
    pub(super) fn request(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}))?;
        Ok(self.requests.into())
    }

    pub(super) fn respond(&self, id: &Value, result: Value) -> io::Result<()> {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    pub(super) fn decline(&self, id: &Value) -> io::Result<()> {
        let error = json!({"code": NO_SUCH_METHOD, "message": "hobble does not offer this method"});
        self.send(json!({"jsonrpc": "2.0", "id": id, "error": error}))
    }

    /// Queues a message. That the agent has gone shows when it is listened to.
    fn send(&self, message: Value) -> io::Result<()> {
        match self.outgoing.try_send(message) {
            Err(mpsc::TrySendError::Full(_)) => Err(io::Error::other("it does not read its input")),
            Ok(()) | Err(mpsc::TrySendError::Disconnected(_)) => Ok(()),
        }
    }
}
