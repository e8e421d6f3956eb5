//! Objects on disk: numbered packs, each with an index, both only ever appended to.
//!
//! An object exists once a whole batch in an index names it, and a batch is written only after its
//! objects are on disk. So a crash leaves nothing worse than bytes that no one refers to.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use crate::StoreError;
use crate::object::{Id, Kind, take};

const FULL_PACK_BYTES: u64 = 256 << 20;

pub(crate) struct Packs {
    dir: PathBuf,
    objects: HashMap<Id, Location>,
    indexes: BTreeMap<u32, Index>,
    writer: Option<Writer>,
}

#[derive(Clone, Copy)]
struct Location {
    pack: u32,
    offset: u32,
    length: u32,
}

#[derive(Default)]
struct Index {
    read_bytes: u64,
    /// Nothing is appended after a batch that is not whole, as it could never be found.
    is_torn: bool,
}

struct Writer {
    pack: u32,
    file: File,
    start: u64,
    end: u64,
    entries: Vec<u8>,
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.create(true).write(true).mode(0o600);
    options
}

impl Packs {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, objects: HashMap::new(), indexes: BTreeMap::new(), writer: None }
    }

    /// Waits until no one else uses the store. The store is ours until the file is dropped.
    pub(crate) fn lock(&mut self) -> Result<File, StoreError> {
        let locked = private_file().open(self.dir.join("lock")).and_then(|lock| {
            lock.lock()?;
            self.catch_up()?;
            Ok(lock)
        });
        locked.map_err(|cause| self.failed(cause))
    }

    pub(crate) fn has(&self, id: &Id) -> bool {
        self.objects.contains_key(id)
    }

    /// What is returned has been checked against its id.
    pub(crate) fn get(&self, id: &Id) -> Result<(Kind, Vec<u8>), StoreError> {
        let at = self.objects.get(id).ok_or_else(|| self.damaged())?;
        let mut record = vec![0; at.length as usize];
        File::open(self.path(at.pack, "pack"))
            .and_then(|pack| pack.read_exact_at(&mut record, at.offset.into()))
            .map_err(|cause| self.failed(cause))?;
        let object = record.split_first().and_then(|(&kind, compressed)| {
            Some((Kind::from_byte(kind)?, lz4_flex::decompress_size_prepended(compressed).ok()?))
        });
        object.filter(|(kind, bytes)| kind.id(bytes) == *id).ok_or_else(|| self.damaged())
    }

    pub(crate) fn put(&mut self, kind: Kind, bytes: &[u8]) -> Result<Id, StoreError> {
        let id = kind.id(bytes);
        if !self.has(&id) {
            let mut record = vec![kind as u8];
            record.append(&mut lz4_flex::compress_prepend_size(bytes));
            self.append(id, &record).map_err(|cause| self.failed(cause))?;
        }
        Ok(id)
    }

    /// The id of these chunks in a row.
    pub(crate) fn join(&mut self, chunks: &[Id]) -> Result<Id, StoreError> {
        match chunks {
            [] => self.put(Kind::Chunk, &[]),
            [only] => Ok(*only),
            _ => self.put(Kind::ChunkList, chunks.as_flattened()),
        }
    }

    pub(crate) fn each_chunk(
        &self,
        id: &Id,
        mut visit: impl FnMut(&[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        match self.get(id)? {
            (Kind::ChunkList, ids) => ids.as_chunks().0.iter().try_for_each(|id| visit(&self.get(id)?.1)),
            (_, bytes) => visit(&bytes),
        }
    }

    pub(crate) fn whole(&self, id: &Id) -> Result<Vec<u8>, StoreError> {
        let mut whole = Vec::new();
        self.each_chunk(id, |chunk| {
            whole.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(whole)
    }

    /// Makes what was put durable. Touches nothing if nothing was new.
    pub(crate) fn commit(&mut self) -> Result<(), StoreError> {
        self.write_batch().map_err(|cause| self.failed(cause))
    }

    /// Forgets what was put since the last commit, and gives its space back.
    pub(crate) fn roll_back(&mut self) {
        if let Some(writer) = self.writer.take() {
            // If this fails the bytes stay, and no index names them.
            let _ = writer.file.set_len(writer.start);
        }
        self.objects.clear();
        self.indexes.clear();
    }

    pub(crate) fn damaged(&self) -> StoreError {
        StoreError::Damaged(self.dir.clone())
    }

    fn failed(&self, cause: io::Error) -> StoreError {
        StoreError::Store { path: self.dir.clone(), cause }
    }

    fn path(&self, pack: u32, extension: &str) -> PathBuf {
        self.dir.join(format!("{pack}.{extension}"))
    }

    /// Reads what has been added to the indexes since the last look.
    fn catch_up(&mut self) -> io::Result<()> {
        let mut packs = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let name = entry?.file_name();
            packs.extend(name.to_str().and_then(|name| name.strip_suffix(".index")?.parse::<u32>().ok()));
        }
        if self.writer.is_some() || self.indexes.keys().any(|known| !packs.contains(known)) {
            self.roll_back();
        }
        let unsynced = self.dir.join("unsynced");
        let writer_died = unsynced.try_exists()?;
        for pack in packs {
            let mut file = File::open(self.path(pack, "index"))?;
            if writer_died {
                file.sync_data()?;
            }
            let index = self.indexes.entry(pack).or_default();
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(index.read_bytes))?;
            file.read_to_end(&mut bytes)?;
            let mut rest = bytes.as_slice();
            while let Some((mut entries, after)) = split_batch(rest) {
                self.objects.extend(std::iter::from_fn(|| take_entry(&mut entries, pack)));
                rest = after;
            }
            index.read_bytes += (bytes.len() - rest.len()) as u64;
            index.is_torn = !rest.is_empty();
        }
        if writer_died { fs::remove_file(unsynced) } else { Ok(()) }
    }

    fn append(&mut self, id: Id, record: &[u8]) -> io::Result<()> {
        if self.writer.as_ref().is_some_and(|writer| writer.end >= FULL_PACK_BYTES) {
            self.write_batch()?;
        }
        let writer = self.writer.take().map_or_else(|| self.open_writer(), Ok)?;
        let writer = self.writer.insert(writer);
        let offset = u32::try_from(writer.end).map_err(io::Error::other)?;
        let length = u32::try_from(record.len()).map_err(io::Error::other)?;
        writer.file.write_all_at(record, writer.end)?;
        writer.end += u64::from(length);
        writer.entries.extend([&id[..], &offset.to_le_bytes(), &length.to_le_bytes()].concat());
        self.objects.insert(id, Location { pack: writer.pack, offset, length });
        Ok(())
    }

    fn open_writer(&self) -> io::Result<Writer> {
        let pack = match self.indexes.last_key_value() {
            None => 1,
            Some((&last, index)) => {
                let is_full = fs::metadata(self.path(last, "pack"))?.len() >= FULL_PACK_BYTES;
                if is_full || index.is_torn { last + 1 } else { last }
            }
        };
        let file = private_file().open(self.path(pack, "pack"))?;
        // A pack with no index is what a crash left of a first batch.
        if !self.indexes.contains_key(&pack) {
            file.set_len(0)?;
        }
        let start = file.metadata()?.len();
        Ok(Writer { pack, file, start, end: start, entries: Vec::new() })
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        let (pack, entries) = (writer.pack, &writer.entries);
        let length = u32::try_from(entries.len()).map_err(io::Error::other)?;
        let batch = [&length.to_le_bytes(), &entries[..], blake3::hash(entries).as_bytes()].concat();
        writer.file.sync_data()?;
        let mut index = private_file().append(true).open(self.path(pack, "index"))?;
        if index.metadata()?.len() == 0 {
            File::open(&self.dir)?.sync_all()?;
        }
        // Others can read the batch before it is on disk. Should we die first, this file tells them.
        let unsynced = self.dir.join("unsynced");
        private_file().open(&unsynced)?;
        // From here on the index may name the objects, so they must not be rolled back.
        self.writer = None;
        index.write_all(&batch)?;
        index.sync_data()?;
        self.indexes.entry(pack).or_default().read_bytes += batch.len() as u64;
        fs::remove_file(unsynced)
    }
}

/// The entries of the first batch, if it is whole, and what follows it.
fn split_batch(mut bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = u32::from_le_bytes(take(&mut bytes)?);
    let entries = bytes.split_off(..length as usize)?;
    (blake3::hash(entries) == take(&mut bytes)?).then_some((entries, bytes))
}

fn take_entry(bytes: &mut &[u8], pack: u32) -> Option<(Id, Location)> {
    let (id, offset, length) = (take(bytes)?, take(bytes)?, take(bytes)?);
    Some((id, Location { pack, offset: u32::from_le_bytes(offset), length: u32::from_le_bytes(length) }))
}
