//! Which of the user's actual values are worth masking. `PORT=3000` is not.

const SECRET_WORDS: &[&str] = &[
    "APIKEY",
    "AUTH",
    "CREDENTIAL",
    "CREDENTIALS",
    "KEY",
    "PASS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PAT",
    "SALT",
    "SECRET",
    "TOKEN",
];
const MIN_SECRET_BYTES: usize = 6;

/// Reads the `NAME=value` and `name: value` lines of a secret file, whatever its exact format.
pub fn secrets_in_file(content: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(content);
    let secrets = text.lines().filter_map(|line| {
        // A line of a key's body, which `grep` or `tail` would show without the line that marks it.
        if line.len() >= 40 && line.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/".contains(&b)) {
            return Some(line);
        }
        let (name, value) = line.split_once(['=', ':'])?;
        let value = unquoted(value.trim());
        secret_in(name, value).or_else(|| looks_random(value).then_some(value))
    });
    secrets.map(str::to_owned).collect()
}

fn unquoted(value: &str) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.split(quote).next());
    quoted.or_else(|| value.split(" #").next()).unwrap_or(value).trim()
}

/// The secret in a variable's value, if it has one.
pub fn secret_in<'v>(name: &str, value: &'v str) -> Option<&'v str> {
    let name = name.to_ascii_uppercase();
    let named_secret = name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
        SECRET_WORDS.contains(&word) || ["TOKEN", "SECRET", "PASSWORD"].iter().any(|end| word.ends_with(end))
    });
    let secret =
        url_password(value).or((named_secret && !value.starts_with(['/', '~', '$'])).then_some(value))?;
    // Masking `postgres` or `disabled` everywhere would hide ordinary output and protect nothing.
    let is_plain_word = secret.len() < 12 && secret.bytes().all(|b| b.is_ascii_lowercase());
    (secret.len() >= MIN_SECRET_BYTES && !is_plain_word).then_some(secret)
}

fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

fn looks_random(value: &str) -> bool {
    value.len() >= 20
        && value.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_+=".contains(&b))
        && value.bytes().any(|b| b.is_ascii_digit())
        && value.bytes().any(|b| b.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secret_values_are_picked() {
        let file = "\u{feff}PORT=3000\r\nexport API_KEY = \"first value\" # why\r\nDB_PASSWORD=postgres\r\n\
                    DATABASE_URL=postgres://app:s3cond!@db.example.com/app\nKEY_FILE=/etc/app.pem\n\
                    \x20 \"authToken\": \"third-value\",\nOTHER=f0urthf0urthf0urthf0urth\nAUTHOR=Somebody\n";
        let expected = ["first value", "s3cond!", "third-value", "f0urthf0urthf0urthf0urth"];
        assert_eq!(secrets_in_file(file.as_bytes()), expected);
        let body = "Ab+/".repeat(16);
        assert_eq!(secrets_in_file(format!("-----BEGIN PRIVATE KEY-----\r\n{body}\r\n").as_bytes()), [body]);
    }
}
