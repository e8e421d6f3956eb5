//! A workspace's first save, which goes on while the model thinks if it has many dependencies to read.
//!
//! Whatever may write saves a point first, and so waits for this one. Until then nothing of the run's changes the
//! workspace, so one point stands for every moment that was marked meanwhile.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use hobble_journal::Moment;
use hobble_workspace::{Saved, StoreError};

use crate::BrokerError;
use crate::open_workspace::OpenWorkspace;

/// A save that ends sooner is simply waited for.
const PATIENCE: Duration = Duration::from_millis(300);
const LONG_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct FirstSave {
    began: Instant,
    receiver: Receiver<Result<Saved, StoreError>>,
    result: Option<Result<Saved, StoreError>>,
    /// They are not on record yet.
    moments: Vec<Moment>,
}

impl FirstSave {
    pub(crate) fn start(open: &Arc<OpenWorkspace>, moment: Moment) -> io::Result<Self> {
        let ((sender, receiver), open) = (mpsc::channel(), Arc::clone(open));
        thread::Builder::new().spawn(move || {
            let saved = open.points().save_with_dependencies();
            drop(open);
            drop(sender.send(saved));
        })?;
        Ok(Self { began: Instant::now(), receiver, result: None, moments: vec![moment] })
    }

    /// Waits a moment if it has just begun.
    pub(crate) fn goes_on(&mut self) -> bool {
        self.outlasts(PATIENCE.saturating_sub(self.began.elapsed()))
    }

    /// Waits for its end, or until the user should be told what holds things up.
    pub(crate) fn is_long_wait(&mut self) -> bool {
        self.outlasts(LONG_WAIT)
    }

    fn outlasts(&mut self, wait: Duration) -> bool {
        if self.result.is_none() {
            self.result = self.receiver.recv_timeout(wait).ok();
        }
        self.result.is_none()
    }

    pub(crate) fn stand_for(&mut self, moment: Moment) {
        self.moments.push(moment);
    }

    /// Waits for the point, and gives the moments that it stands for.
    pub(crate) fn finish(self) -> Result<(Saved, Vec<Moment>), BrokerError> {
        let result = self.result.or_else(|| self.receiver.recv().ok());
        let saved = result.ok_or(BrokerError::Other("the first restore point was cut short".into()))??;
        Ok((saved, self.moments))
    }
}
