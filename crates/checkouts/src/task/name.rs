//! A task's name. It is safe in a command line and in a branch's name, and cannot be taken for a run's id.

use std::fmt;
use std::str::FromStr;

use hobble_policy::printable_line;

use super::TaskError;

const MAX_CHARS: usize = 40;
/// A name that is made from a goal ends before the word that would take it past this.
const USUAL_CHARS: usize = 24;
const MAX_WORDS: usize = 3;
/// Words that tell no goal from another.
const FILLERS: &str = "a all an and are as at be by can do does for from has have in into is it its make of on or \
    please should so that the their them then there this to use we when where which with masked";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskName(String);

impl TaskName {
    /// From the first words of a goal's first line, in ASCII.
    pub fn of_goal(goal: &str) -> Self {
        let line = goal.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
        let line = deunicode::deunicode(line).to_lowercase().replace('\'', "");
        let words = line.split(|c: char| !c.is_ascii_alphanumeric());
        let words =
            words.filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|filler| filler == *word));
        let mut name = String::new();
        for word in words.skip_while(|word| word.starts_with(|c: char| c.is_ascii_digit())).take(MAX_WORDS) {
            if name.is_empty() {
                name.extend(word.chars().take(USUAL_CHARS));
            } else if name.len() + 1 + word.len() <= USUAL_CHARS {
                name = format!("{name}-{word}");
            } else {
                break;
            }
        }
        name.parse().unwrap_or_else(|_| Self("task".to_owned()))
    }

    /// Itself, or else the first of `NAME-2`, `NAME-3` and so on that is not taken.
    pub fn first_free(self, is_taken: impl Fn(&str) -> bool) -> Self {
        let (mut name, mut number) = (self.0.clone(), 1);
        while is_taken(&name) {
            number += 1;
            name = format!("{}-{number}", self.0);
        }
        Self(name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TaskName {
    type Err = TaskError;

    fn from_str(text: &str) -> Result<Self, TaskError> {
        let is_fit = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            && text.len() <= MAX_CHARS
            && text != "last";
        if is_fit { Ok(Self(text.to_owned())) } else { Err(TaskError::BadName(printable_line(text))) }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_first_words_that_tell_a_goal_from_another() {
        for (goal, name) in [
            ("Make the parser accept CRLF", "parser-accept-crlf"),
            ("\n\n# Add a `--quiet` flag.\nMore here", "add-quiet-flag"),
            ("Réparer l'en-tête", "reparer-len-tete"),
            ("Re\u{301}parer l'en-te\u{302}te", "reparer-len-tete"),
            ("404 pages; $(rm -rf ~)", "pages-rm-rf"),
            ("Internationalization documentation now", "internationalization"),
            ("last", "task"),
            ("!!!", "task"),
        ] {
            assert_eq!(TaskName::of_goal(goal).as_str(), name);
        }
    }

    #[test]
    fn a_name_that_is_taken_gets_a_number() {
        let free = TaskName::of_goal("fix").first_free(|name| ["fix", "fix-2"].contains(&name));
        assert_eq!(free.as_str(), "fix-3");
    }
}
