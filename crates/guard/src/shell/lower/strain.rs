//! Estimates of the work that the parser's own limits do not cover, made before it sees the text.

/// How many words may be `time` or `coproc`. The parser recurses on each.
pub(super) fn prefix_keywords(text: &str) -> usize {
    let words = text.replace("\\\n", "");
    words.split(|c| " \t\r\n;&|()<>`".contains(c)).filter(|word| matches!(*word, "time" | "coproc")).count()
}

/// The parser reads each byte again for every `{` that is open around it. What is quoted is not known yet, so
/// this counts both as if nothing were, and by the quotes on each line.
pub(super) fn brace_rereads(text: &str) -> usize {
    rereads(text.bytes()).max(text.lines().map(|line| rereads(unquoted(line))).sum())
}

fn rereads(bytes: impl Iterator<Item = u8>) -> usize {
    let step = |open: &mut usize, byte| {
        *open = (*open + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*open)
    };
    bytes.scan(0, step).sum()
}

fn unquoted(line: &str) -> impl Iterator<Item = u8> {
    let (mut quote, mut is_escaped) = (None, false);
    line.bytes().filter(move |byte| {
        let is_bare = quote.is_none() && !is_escaped;
        match (byte, quote) {
            _ if is_escaped => is_escaped = false,
            (b'\\', None | Some(b'"')) => is_escaped = true,
            (b'"' | b'\'', None) => quote = Some(*byte),
            _ => quote = quote.filter(|open| open != byte),
        }
        is_bare
    })
}
