//! A checkout's notes: the folder beside it in which hobble keeps what it knows of it. No sandbox sees it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_workspace::Workspace;

use crate::git::nul_separated;

pub(crate) fn notes_of(checkout: &Workspace) -> PathBuf {
    let name = checkout.root().file_name().unwrap_or_default();
    checkout.root().with_file_name(format!(".{}.notes", name.display()))
}

pub(crate) fn write_paths(file: &Path, paths: &[PathBuf]) -> io::Result<()> {
    fs::write(file, nul_separated(paths))
}

/// The paths in a list that `write_paths` wrote. A missing file holds none.
pub(crate) fn read_paths(file: &Path) -> Vec<PathBuf> {
    let bytes = fs::read(file).unwrap_or_default();
    let names = bytes.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}
