//! The refs in a stack of reftables, and a table that changes one. Logs are neither read nor written. See git's
//! `Documentation/technical/reftable`.

use std::io::{self, Write};
use std::path::Path;

use rustix::fs::Mode;

use crate::folder::Folder;
use crate::object::take;
use crate::refs::{Refs, SYMBOLIC};

/// Names the tables, oldest first.
pub(crate) const LIST: &str = "tables.list";

/// The folder of the tables, if this git folder keeps its refs so. Its HEAD is then a placeholder.
pub(crate) fn stack(git: &Folder) -> Option<Folder> {
    let is_placeholder = git.read("HEAD".as_ref()).ok()?.starts_with(b"ref: refs/heads/.invalid");
    git.folder("reftable".as_ref()).ok().filter(|_| is_placeholder)
}

pub(crate) fn read(stack: &Folder) -> io::Result<Refs> {
    let mut refs = Refs::new();
    for name in list(stack)? {
        read_table(&stack.read(name.as_ref())?, &mut refs).ok_or_else(damaged)?;
    }
    Ok(refs)
}

fn list(stack: &Folder) -> io::Result<Vec<String>> {
    let names = String::from_utf8(stack.read(LIST.as_ref())?).map_err(|_| damaged())?;
    let is_name = |name: &str| Path::new(name).file_name() == Some(name.as_ref());
    names.lines().map(|name| if is_name(name) { Ok(name.to_owned()) } else { Err(damaged()) }).collect()
}

fn damaged() -> io::Error {
    io::Error::other("git's reftable is damaged")
}

/// A table's header, and the length of its object ids.
fn header(table: &[u8]) -> Option<(&[u8], usize)> {
    match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => Some((table.get(..24)?, 20)),
        (b"REFT\x02", hash) => Some((table.get(..28)?, if hash == b"s256" { 32 } else { 20 })),
        _ => None,
    }
}

pub(crate) fn read_table(table: &[u8], refs: &mut Refs) -> Option<()> {
    let (header, id_bytes) = header(table)?;
    // The first block counts the header as its own.
    let (mut block, mut start) = (table, header.len());
    while let [b'r', high, middle, low] = take(&mut block.get(start..)?)? {
        let (own, after) = block.split_at_checked(u32::from_be_bytes([0, high, middle, low]) as usize)?;
        let (own, restarts) = own.split_last_chunk()?;
        let end = own.len().checked_sub(3 * usize::from(u16::from_be_bytes(*restarts)))?;
        let (rest, mut name) = (&mut own.get(start + 4..end)?, Vec::new());
        while !rest.is_empty() {
            name.truncate(take_number(rest)?);
            let length_and_type = take_number(rest)?;
            name.extend(rest.split_off(..length_and_type >> 3)?);
            let (_update_index, name) = (take_number(rest)?, String::from_utf8_lossy(&name).into_owned());
            match length_and_type & 7 {
                0 => refs.remove(&name),
                // A tag's second id is that of what it leads to.
                ids @ (1 | 2) => {
                    refs.insert(name, hex::encode(rest.split_off(..ids * id_bytes)?.get(..id_bytes)?))
                }
                3 => {
                    let length = take_number(rest)?;
                    refs.insert(
                        name,
                        format!("{SYMBOLIC}{}", String::from_utf8_lossy(rest.split_off(..length)?)),
                    )
                }
                _ => return None,
            };
        }
        // Zeros may pad a block.
        (block, start) = (after.get(after.iter().position(|byte| *byte != 0)?..)?, 0);
    }
    Some(())
}

/// Writes a table that sets or deletes one ref, and gives the list with that table. The list must be locked.
pub(crate) fn add_table(stack: &Folder, name: &str, id: Option<&str>) -> io::Result<Vec<u8>> {
    let mut names = list(stack)?;
    let newest = stack.read(names.last().ok_or_else(damaged)?.as_ref())?;
    let id = hex::decode(id.unwrap_or_default()).map_err(io::Error::other)?;
    let (index, table) = table_after(&newest, name, &id).ok_or_else(damaged)?;
    let file_name = file_name(index, &hobble_policy::random_name()?);
    let mut file = stack.create(file_name.as_ref(), Mode::from_raw_mode(0o666))?;
    file.write_all(&table).and_then(|()| file.sync_data())?;
    names.extend([file_name, String::new()]);
    Ok(names.join("\n").into_bytes())
}

/// The table that follows `newest` and sets one ref, with a name for its file. The same input gives the same name.
pub(crate) fn table_that_sets(newest: &[u8], name: &str, id: &str) -> Option<(String, Vec<u8>)> {
    let (index, table) = table_after(newest, name, &hex::decode(id).ok()?)?;
    Some((file_name(index, &format!("{:08x}", crc32fast::hash([name, id].concat().as_bytes()))), table))
}

fn file_name(index: u64, suffix: &str) -> String {
    format!("0x{index:012x}-0x{index:012x}-{suffix:.8}.ref")
}

/// With its update index. An empty `id` deletes.
fn table_after(newest: &[u8], name: &str, id: &[u8]) -> Option<(u64, Vec<u8>)> {
    let (start, mut rest) = header(newest)?.0.split_at_checked(8)?;
    let (_lowest, highest) = (take::<8>(&mut rest)?, u64::from_be_bytes(take(&mut rest)?));
    let index = highest.checked_add(1)?;
    let header = [start, &index.to_be_bytes(), &index.to_be_bytes(), rest].concat();
    let record =
        [&[0], &number(name.len() << 3 | usize::from(!id.is_empty()))[..], name.as_bytes(), &[0], id]
            .concat();
    let three_bytes = |number: usize| [number >> 16, number >> 8, number].map(|part| part as u8);
    let (first_record, restart_count) = (header.len() + 4, [0, 1]);
    let length = three_bytes(first_record + record.len() + 5);
    let block = [&b"r"[..], &length, &record, &three_bytes(first_record), &restart_count].concat();
    // It has no index, objects or logs to give the places of.
    let footer = [&header[..], &[0; 40]].concat();
    Some((index, [&header[..], &block, &footer, &crc32fast::hash(&footer).to_be_bytes()].concat()))
}

/// Seven bits to a byte, highest first, where each byte but the last counts one more.
pub(crate) fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number: usize = 0;
    loop {
        let byte = bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

fn number(mut number: usize) -> Vec<u8> {
    let mut bytes = vec![number as u8 & 0x7f];
    while number >= 0x80 {
        number = (number >> 7) - 1;
        bytes.insert(0, number as u8 | 0x80);
    }
    bytes
}
