//! Patterns in Go's dialect, rewritten for the `regex` crate, which reads some of the same text differently.

use std::sync::Arc;

use regex::Regex;

const MAX_REPEAT: u32 = 1000;

#[derive(Clone, Debug)]
pub(crate) struct GoRegex(Arc<(String, Regex)>);

impl GoRegex {
    pub(crate) fn new(written: &str) -> Result<Self, String> {
        let regex = Regex::new(&Rewriter { rest: written }.pattern()?).map_err(|error| {
            // The lines before the last quote the rewritten pattern, which the user never saw.
            error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })?;
        Ok(Self(Arc::new((written.to_owned(), regex))))
    }

    pub(crate) fn written(&self) -> &str {
        &self.0.0
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.0.1.is_match(text)
    }
}

struct Rewriter<'a> {
    rest: &'a str,
}

impl<'a> Rewriter<'a> {
    fn pattern(mut self) -> Result<String, String> {
        let mut out = String::new();
        loop {
            if let Some(repeat) = self.repeat()? {
                out += repeat;
                if self.eat("?") {
                    out.push('?');
                }
                if let Some(second) = self.repeat()? {
                    return Err(format!("`{second}` follows another repetition"));
                }
            }
            match self.next() {
                None => return Ok(out),
                Some('\\') => out += &self.escape()?,
                Some('[') => out += &self.class()?,
                Some('(') => out += &self.group()?,
                Some(c @ (')' | '|' | '.' | '^' | '$')) => out.push(c),
                Some(c) => out += &literal(c),
            }
        }
    }

    /// A `{` that does not begin a count is left to be read as a literal.
    fn repeat(&mut self) -> Result<Option<&'a str>, String> {
        let start = self.rest;
        if self.eat("*") || self.eat("+") || self.eat("?") {
            return Ok(start.get(..1));
        }
        if self.eat("{") {
            let low = self.take(usize::MAX, |c| c.is_ascii_digit());
            let high = if self.eat(",") { self.take(usize::MAX, |c| c.is_ascii_digit()) } else { "" };
            let padded = [low, high].iter().any(|count| count.len() > 1 && count.starts_with('0'));
            if !low.is_empty() && !padded && self.eat("}") {
                let fits =
                    |count: &str| count.is_empty() || count.parse().is_ok_and(|n: u32| n <= MAX_REPEAT);
                if !fits(low) || !fits(high) {
                    return Err(format!("a repeat count is over {MAX_REPEAT}"));
                }
                return Ok(start.strip_suffix(self.rest));
            }
        }
        self.rest = start;
        Ok(None)
    }

    fn group(&mut self) -> Result<String, String> {
        if !self.eat("?") {
            return Ok("(".into());
        }
        if ["=", "!", "<=", "<!"].into_iter().any(|opener| self.eat(opener)) {
            return Err("look-ahead and look-behind are not supported".into());
        }
        if self.eat("P<") || self.eat("<") {
            let name = self.take(usize::MAX, |c| c.is_ascii_alphanumeric() || c == '_');
            return if !name.is_empty() && self.eat(">") {
                Ok("(".into())
            } else {
                Err("bad group name".into())
            };
        }
        let flags = self.take(usize::MAX, |c| "imsU-".contains(c));
        match self.next() {
            Some(end @ (':' | ')')) => Ok(format!("(?{flags}{end}")),
            _ => Err("the only flags are `i`, `m`, `s` and `U`".into()),
        }
    }

    fn class(&mut self) -> Result<String, String> {
        let negation = if self.eat("^") { "^" } else { "" };
        let mut items = String::new();
        while items.is_empty() || !self.eat("]") {
            if let Some(set) = self.posix_set() {
                items += set;
                continue;
            }
            let escaped = self.eat("\\");
            if escaped && let Some(set) = self.escaped_set()? {
                items += &set;
                continue;
            }
            items += &self.class_char(escaped)?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                let escaped = self.eat("\\");
                items += &format!("-{}", self.class_char(escaped)?);
            }
        }
        Ok(format!("[{negation}{items}]"))
    }

    fn class_char(&mut self, escaped: bool) -> Result<String, String> {
        Ok(literal(if escaped {
            self.escaped_char()?
        } else {
            self.next().ok_or("a `[` is never closed")?
        }))
    }

    fn posix_set(&mut self) -> Option<&'a str> {
        let start = self.rest;
        if self.eat("[:")
            && !self.take(7, |c| c == '^' || c.is_ascii_lowercase()).is_empty()
            && self.eat(":]")
        {
            return start.strip_suffix(self.rest);
        }
        self.rest = start;
        None
    }

    fn escape(&mut self) -> Result<String, String> {
        if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            return Ok(quoted.chars().map(literal).collect());
        }
        match self.take(1, |c| "AzbB".contains(c)) {
            "" => self.escaped_set()?.map_or_else(|| self.escaped_char().map(literal), Ok),
            boundary => Ok(format!(r"(?-u:\{boundary})")),
        }
    }

    fn escaped_set(&mut self) -> Result<Option<String>, String> {
        let letter = self.take(1, |c| "dwspDWSP".contains(c));
        let mut negated = letter.starts_with(char::is_uppercase);
        let members = match letter {
            "" => return Ok(None),
            "d" | "D" => "0-9".into(),
            "w" | "W" => "0-9A-Za-z_".into(),
            "s" | "S" => r"\t\n\f\r ".into(),
            _ if self.eat("{") => {
                negated ^= self.eat("^");
                let name = self.take(usize::MAX, |c| c.is_ascii_alphabetic() || c == '_');
                self.eat("}").then(|| format!(r"\p{{{name}}}")).ok_or("bad Unicode class name")?
            }
            _ => format!(r"\p{{{}}}", self.take(1, |c| c.is_ascii_alphabetic())),
        };
        Ok(Some(format!("[{}{members}]", if negated { "^" } else { "" })))
    }

    fn escaped_char(&mut self) -> Result<char, String> {
        let code = |digits, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
        let octal = self.take(3, |c| c.is_digit(8));
        if !octal.is_empty() {
            let is_octal = octal.len() > 1 || octal == "0";
            return Ok(code(octal, 8).filter(|_| is_octal).ok_or("back-references are not supported")?);
        }
        Ok(match self.next().ok_or("it ends with a backslash")? {
            'x' => {
                let braced = self.eat("{");
                let digits = self.take(if braced { usize::MAX } else { 2 }, |c| c.is_ascii_hexdigit());
                let whole = if braced { self.eat("}") } else { digits.len() == 2 };
                code(digits, 16).filter(|_| whole).ok_or(r"`\x` is not followed by a character's code")?
            }
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => c,
            c => return Err(format!(r"`\{c}` is not an escape")),
        })
    }

    fn next(&mut self) -> Option<char> {
        self.take(1, |_| true).chars().next()
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, most: usize, wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.chars().take(most).take_while(|&c| wanted(c)).map(char::len_utf8).sum();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}

fn literal(c: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_go() {
        for [pattern, matching, other] in crate::tests::cases("patterns") {
            let regex = GoRegex::new(&pattern).unwrap();
            let is_match = |text| regex.is_match(&serde_json::from_str::<String>(text).unwrap());
            assert!(is_match(&matching) && !is_match(&other), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        let patterns = r"(?=a) (?<!a) (a)\1 (?x)a \Z \u0041 a** a+?? a{2}{3} a{1001} a{3,2} [a [z-a] [\b] (a a) * \ \x4 \p{Nope}";
        for pattern in patterns.split(' ') {
            assert!(GoRegex::new(pattern).is_err(), "{pattern}");
        }
    }
}
