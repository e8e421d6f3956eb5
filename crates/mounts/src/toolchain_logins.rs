//! What is hidden in a toolchain or a cache of the user's, since it may hold a login.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, DirEntry, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use hobble_policy::paths::{SECRET_PROBE_BYTES, Secrecy, holds_secret, secrecy};
use hobble_policy::{Places, create_private_dir, real_path};

use crate::ecosystems::{all, fits};
use crate::formats::Format;
use crate::installations::{is_part, is_program};
use crate::locations::matching;

/// With no extension, or with one of [`DATA_EXTENSIONS`].
const LOGIN_NAMES: [&str; 9] =
    ["apikey", "auth", "credentials", "password", "passwords", "secret", "secrets", "token", "tokens"];
const DATA_EXTENSIONS: [&str; 7] = ["conf", "ini", "json", "toml", "txt", "yaml", "yml"];
/// Of one loose folder. The folders in it that are not read by then are hidden.
const MAX_ENTRIES: usize = 5000;

/// The real paths of those in the top of `folder`, and of those that the ecosystems name.
pub(crate) fn in_toolchain(folder: &Path) -> Vec<PathBuf> {
    let entries = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten());
    let names = Vec::from_iter(entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()));
    let may_be_there = |pattern: &&str| {
        let first = pattern.split('/').next().unwrap_or_default();
        names.iter().any(|name| fits(first, name))
    };
    let named = all(|ecosystem| ecosystem.logins).filter(may_be_there).flat_map(|it| matching(folder, it));
    let real = named.flat_map(|path| real_path(&path)).filter_map(|path| match path.file_name()?.to_str() {
        // Maven stops at an empty file, and can do without the folder.
        Some("settings.xml") => path.parent().filter(|_| has_maven_login(&path)).map(Path::to_owned),
        // A git repository's, which git needs.
        Some("config") => notes_a_login(&path).then_some(path),
        _ => Some(path),
    });
    real.chain(entries.iter().filter(|entry| is_secret(entry)).map(DirEntry::path)).collect()
}

/// Those at any depth, in a folder of PATH that belongs to no known toolchain.
pub(crate) fn in_loose_folder(top: &Path, workspace: &Path) -> Vec<PathBuf> {
    let (mut folders, mut hidden, mut seen) = (VecDeque::from([top.to_owned()]), Vec::new(), 0);
    while seen < MAX_ENTRIES
        && let Some(folder) = folders.pop_front()
    {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            // Such as `.git`, whose config may hold a token.
            let is_dotted = entry.file_name().as_encoded_bytes().starts_with(b".");
            if workspace.starts_with(&path) {
                hidden.extend(if path == workspace { Vec::new() } else { in_loose_folder(&path, workspace) });
            } else if is_folder && is_dotted || is_secret(&entry) {
                hidden.push(path);
            } else if is_folder && !is_part(&path) {
                folders.push_back(path);
            }
            seen += 1;
        }
    }
    hidden.into_iter().chain(folders).collect()
}

/// Whether a login is in the `index` of a cache. That may be many thousands of files, so the answer is kept until
/// something at the top of the cache changes, as it does with each download.
pub(crate) fn is_in_index(places: &Places, cache: &Path, index: &str) -> bool {
    let top = matching(cache, "*").into_iter().flat_map(fs::metadata);
    let stamp = format!("{:?}", BTreeSet::from_iter(top.map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))));
    let folder = places.project_cache(cache);
    let known = fs::read_to_string(folder.join("has-login")).ok();
    known.and_then(|text| text.strip_prefix(&stamp)?.parse().ok()).unwrap_or_else(|| {
        let has_login = matching(cache, index).iter().any(|file| notes_a_login(file));
        let _ = create_private_dir(&folder)
            .and_then(|()| fs::write(folder.join("has-login"), format!("{stamp}{has_login}")));
        has_login
    })
}

/// In an address, or as a request's header.
fn notes_a_login(file: &Path) -> bool {
    let Ok(bytes) = fs::read(file) else { return false };
    let text = String::from_utf8_lossy(&bytes);
    let mut authorities =
        text.split("://").skip(1).filter_map(|rest| rest.split(['/', '"', ' ', '\n']).next());
    text.contains("\"authorization\":") || authorities.any(|it| it.contains('@') && !it.starts_with("git@"))
}

/// A socket counts too, since a read-only mount does not close it.
fn is_secret(entry: &DirEntry) -> bool {
    let (Ok(kind), path) = (entry.file_type(), entry.path()) else { return true };
    let is_data = path.extension().is_none_or(|it| DATA_EXTENSIONS.iter().any(|data| it == *data));
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    match secrecy(&entry.file_name()) {
        _ if !kind.is_file() => kind.is_socket(),
        Secrecy::Secret => all(|ecosystem| ecosystem.public_files).all(|name| entry.file_name() != name),
        _ if is_data && LOGIN_NAMES.contains(&stem.trim_start_matches('.')) => !is_program(&path),
        Secrecy::DependsOnContent => {
            let mut start = Vec::new();
            let read =
                File::open(&path).and_then(|file| file.take(SECRET_PROBE_BYTES).read_to_end(&mut start));
            read.is_err() || holds_secret(&start)
        }
        Secrecy::Ordinary => false,
    }
}

fn has_maven_login(settings: &Path) -> bool {
    let text = fs::read(settings).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let keys = "profiles/profile/properties/** proxies/proxy/** servers/server/**";
    text.is_ok_and(|text| Format::Xml.value(&text, keys).is_some())
}
