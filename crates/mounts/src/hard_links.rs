//! pnpm, uv, Bun and conda install a package by making hard links to their cache. A command that wrote such a file
//! would change the user's cache, and every other project that has the package. No mount can prevent that, so before
//! a run each of these files is replaced by a copy, with the same content, mode and time.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hobble_policy::{Places, create_private_dir, random_name};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

use crate::locations::matching;

/// Each marks an environment of Python's or conda's.
const MARKS: [&str; 2] = ["conda-meta", "pyvenv.cfg"];
/// An install changes the folder of packages itself, or one of these in it.
const CHANGED_BY_INSTALLS: [&str; 5] =
    [".bun", ".modules.yaml", ".pnpm", "conda-meta", "lib/*/site-packages"];
/// How far beneath the workspace a folder of packages is looked for, as in `packages/web/node_modules`.
const MAX_SEARCH_DEPTH: usize = 3;
const MAX_DEPTH: usize = 100;
const READ: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// Gives the number of files that were replaced. It looks only where something has been installed since the last time.
pub fn copy_hard_linked_packages(places: &Places, workspace: &Path) -> io::Result<usize> {
    let record = places.project_cache(workspace).join("hard-links");
    let (before, mut now, mut copied) = (fs::read_to_string(&record).unwrap_or_default(), String::new(), 0);
    for folder in package_folders(workspace, MAX_SEARCH_DEPTH) {
        if !before.lines().any(|line| line == stamp(&folder)) {
            // Another run's commands may be writing here, so no link is followed.
            let mut names = folder.iter().skip(workspace.iter().count());
            let top = OwnedFd::from(File::open(workspace)?);
            let opened = names
                .try_fold(top, |above, name| openat(above, name, READ | OFlags::DIRECTORY, Mode::empty()));
            let in_folder = opened.map_err(io::Error::from).and_then(|folder| copy_in(&folder, MAX_DEPTH));
            copied +=
                in_folder.map_err(|cause| io::Error::other(format!("{}: {cause}", folder.display())))?;
        }
        now += &format!("{}\n", stamp(&folder));
    }
    if now != before {
        create_private_dir(&places.project_cache(workspace))?;
        File::create(record)?.write_all(now.as_bytes())?;
    }
    Ok(copied)
}

fn package_folders(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for path in
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
    {
        if path.ends_with("node_modules") || MARKS.iter().any(|mark| path.join(mark).exists()) {
            found.push(path);
        } else if depth > 1 && !path.ends_with(".git") {
            found.extend(package_folders(&path, depth - 1));
        }
    }
    found
}

fn stamp(folder: &Path) -> String {
    let parts =
        CHANGED_BY_INSTALLS.iter().flat_map(|pattern| matching(folder, pattern)).chain([folder.to_owned()]);
    let times = parts.flat_map(fs::metadata).map(|found| (found.ino(), found.ctime(), found.ctime_nsec()));
    format!("{folder:?} {:?}", Vec::from_iter(times))
}

fn copy_in(folder: &OwnedFd, depth: usize) -> io::Result<usize> {
    let mut copied = 0;
    for entry in Dir::read_from(folder)?.collect::<Result<Vec<_>, _>>()? {
        let name = entry.file_name();
        let Ok(found) = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
        let result = match FileType::from_raw_mode(found.st_mode) {
            FileType::RegularFile if found.st_nlink > 1 => replace(folder, name).map(|()| 1),
            FileType::Directory if depth > 0 && name != c"." && name != c".." && !is_injected(name) => {
                let inner = openat(folder, name, READ | OFlags::DIRECTORY, Mode::empty());
                inner.map_err(io::Error::from).and_then(|inner| copy_in(&inner, depth - 1))
            }
            _ => continue,
        };
        copied += match result {
            // It has gone meanwhile, or it is another user's, as a container leaves them.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOENT) => 0,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_own(found.st_uid) => 0,
            result => result?,
        };
    }
    Ok(copied)
}

fn is_own(user: u32) -> bool {
    user == rustix::process::getuid().as_raw()
}

/// pnpm links such a package to its source in the project, so that it follows each edit.
fn is_injected(name: &CStr) -> bool {
    let name = name.to_string_lossy();
    name.contains("file+") && !name.contains(".tgz") && !name.contains(".tar")
}

fn replace(folder: &OwnedFd, name: &CStr) -> io::Result<()> {
    let mut source = File::from(openat(folder, name, READ, Mode::empty())?);
    let (found, draft) = (source.metadata()?, random_name()?);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut copy = File::from(openat(folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
    let replaced = io::copy(&mut source, &mut copy)
        .and_then(|_| copy.set_permissions(found.permissions()))
        .and_then(|()| copy.set_modified(found.modified()?))
        .and_then(|()| Ok(renameat(folder, &draft, folder, name)?));
    replaced.inspect_err(|_| _ = unlinkat(folder, &draft, AtFlags::empty()))
}
