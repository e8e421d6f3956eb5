//! Lists of names, in which a `*` at either end of one stands for any text.

pub fn is_among(list: &str, name: impl AsRef<std::ffi::OsStr>) -> bool {
    let name = name.as_ref().to_string_lossy();
    list.split_whitespace().any(|pattern| match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => name.contains(pattern.trim_matches('*')),
        (true, false) => name.ends_with(pattern.trim_matches('*')),
        (false, true) => name.starts_with(pattern.trim_matches('*')),
        (false, false) => name == pattern,
    })
}
