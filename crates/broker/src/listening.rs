//! The ports at which a service answers on this machine's loopback, as Linux lists them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};

const LISTEN: &str = "0A";
/// Any address and loopback, in either family, as a little-endian kernel prints them.
const ADDRESSES: [&str; 5] = [
    "00000000",
    "0100007F",
    "00000000000000000000000000000000",
    "00000000000000000000000001000000",
    "0000000000000000FFFF00000100007F",
];

pub(crate) fn ports() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|path| File::open(path).ok());
    tables.flat_map(|table| in_table(BufReader::new(table))).collect()
}

/// Listeners come first, so the connections, which may be many, are not read.
fn in_table(table: impl BufRead) -> Vec<u16> {
    let listeners =
        table.lines().skip(1).map_while(|line| match *Vec::from_iter(line.ok()?.split_whitespace()) {
            [_, local, _, LISTEN, ..] => Some(local.to_owned()),
            _ => None,
        });
    let port = |local: String| {
        let (_, port) = local.split_once(':').filter(|(address, _)| ADDRESSES.contains(address))?;
        u16::from_str_radix(port, 16).ok()
    };
    listeners.filter_map(port).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_listener_that_loopback_reaches_counts() {
        let table = "sl local_address rem_address st
            0: 0100007F:1538 00000000:0000 0A
            1: 0500000A:0050 00000000:0000 0A
            2: 00000000000000000000000000000000:18EB 00000000:0000 0A
            3: 0100007F:9C40 0100007F:1538 01";
        assert_eq!(super::in_table(table.as_bytes()), [5432, 6379]);
    }
}
