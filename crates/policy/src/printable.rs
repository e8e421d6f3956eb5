//! Text from an agent, a file or a user stays text on a terminal.

/// Spells out every character that could move the cursor, restyle the screen or reorder what is shown.
/// Line ends and tabs are kept.
pub fn printable(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), |c| c == '\n' || c == '\t')
}

/// Like [`printable`], for text that must stay on one line.
pub fn printable_line(text: &str) -> String {
    escape(text, |_| false)
}

/// A size for people to read, with at most one decimal, such as `20 MiB`.
pub fn human_size(bytes: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(bits, _)| bytes >> bits > 0);
    let Some((bits, name)) = unit else { return format!("{bytes} bytes") };
    let tenths = (u128::from(bytes) * 10 + (1 << (bits - 1))) >> bits;
    match tenths % 10 {
        0 => format!("{} {name}", tenths / 10),
        tenth => format!("{}.{tenth} {name}", tenths / 10),
    }
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() || reorders) && !keep(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_rounded_to_a_tenth() {
        assert_eq!(
            [1023, 1536, 2047, 20 << 30].map(human_size),
            ["1023 bytes", "1.5 KiB", "2 KiB", "20 GiB"]
        );
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("é\x1b[2J\r\u{9b}\u{202e}\r\n\tx"), "é\\u{1b}[2J\\r\\u{9b}\\u{202e}\n\tx");
        assert_eq!(printable_line("a\nb"), "a\\nb");
    }
}
