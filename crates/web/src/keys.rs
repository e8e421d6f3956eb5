//! The secrets behind a sign-in. They lie in hobble's state folder, which no sandbox and no other user can read.
//!
//! A link's code is a file, so any hobble process can make one and only one request can spend it. It holds at
//! one origin, where it makes a browser one of the `devices`. The token for scripts is derived from a stored key.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use hobble_policy::{Places, create_private_dir, random_name};
use sha2::{Digest, Sha256};

use crate::WebError;

const LINK_LIFE: Duration = Duration::from_hours(24);

/// A key is as long as one block of SHA-256, which HMAC takes as it is.
pub(crate) type Key = [u8; 64];

pub struct Keys {
    /// Its name holds the version of what is in it.
    pub(crate) folder: PathBuf,
}

fn sign(key: &Key, text: &str) -> String {
    hex::encode(Hmac::<Sha256>::new(key.into()).chain_update(text).finalize().into_bytes())
}

/// Whether the signature is right. It is compared in constant time.
pub(crate) fn is_signed(key: &Key, text: &str, signature: &str) -> bool {
    hex::decode(signature)
        .is_ok_and(|bytes| Hmac::<Sha256>::new(key.into()).chain_update(text).verify_slice(&bytes).is_ok())
}

impl Keys {
    pub fn new(places: &Places) -> Self {
        Self { folder: places.dashboard().join("keys-1") }
    }

    pub fn script_token(&self) -> Result<String, WebError> {
        Ok(sign(&self.key()?, "script"))
    }

    pub(crate) fn is_script_token(&self, token: &str) -> Result<bool, WebError> {
        Ok(is_signed(&self.key()?, "script", token))
    }

    /// The folder is moved first, so that all ends in one step, and a request meanwhile writes nothing into it.
    pub fn revoke_all(&self) -> Result<(), WebError> {
        self.at(|| {
            create_private_dir(&self.folder)?;
            let ended = self.folder.with_extension(random_name()?);
            fs::rename(&self.folder, &ended)?;
            fs::remove_dir_all(ended)
        })
    }

    pub(crate) fn new_code(&self, origin: &str) -> Result<String, WebError> {
        self.at(|| {
            self.forget_old_links()?;
            let code = random_name()?;
            fs::write(self.file_of(origin, &code), "").map(|()| code)
        })
    }

    /// Puts `page` where only the user can read it, until `code` is spent or old.
    pub(crate) fn keep_with(&self, origin: &str, code: &str, page: &str) -> Result<PathBuf, WebError> {
        let file = self.file_of(origin, code);
        self.at(|| fs::write(&file, page)).map(|()| file)
    }

    /// False if the code is wrong, spent, old, or for another origin.
    pub(crate) fn spend(&self, origin: &str, code: &str) -> Result<bool, WebError> {
        self.at(|| self.forget_old_links())?;
        Ok(fs::remove_file(self.file_of(origin, code)).is_ok())
    }

    /// A code's file. It is named by a hash, since a browser is started with this path as its argument.
    fn file_of(&self, origin: &str, code: &str) -> PathBuf {
        let hash = hex::encode(Sha256::digest(format!("{origin} {code}")));
        self.folder.join("links").join(format!("{hash}.html"))
    }

    fn forget_old_links(&self) -> io::Result<()> {
        let links = self.folder.join("links");
        create_private_dir(&links)?;
        for entry in fs::read_dir(links)?.flatten() {
            let made = entry.metadata().and_then(|file| file.modified());
            if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > LINK_LIFE)) {
                match fs::remove_file(entry.path()) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The stored key. It is read for each request, so that a sign-out holds at once.
    fn key(&self) -> Result<Key, WebError> {
        let path = self.folder.join("key");
        self.at(|| {
            if !path.exists() {
                let mut key: Key = [0; _];
                getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
                create_private_dir(&self.folder)?;
                let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
                file.write_all(&key)?;
                match file.persist_noclobber(&path) {
                    // Two at once: the other one's key stands.
                    Err(error) if error.error.kind() != ErrorKind::AlreadyExists => return Err(error.error),
                    _ => {}
                }
            }
            Key::try_from(fs::read(&path)?).map_err(|_| {
                io::Error::other("its key is damaged, and `hobble serve --sign-out` makes a new one")
            })
        })
    }

    fn at<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T, WebError> {
        work().map_err(|cause| WebError::Files { path: self.folder.clone(), cause })
    }
}
