//! An agent's question for the user. It comes by the runtime's own tool or at the end of the reply, and either way
//! it ends the agent's turn. The answer is the next turn.

use parking_lot::Mutex;
use serde_json::Value;

use crate::cli::{items, text_at};

/// Begins the line of a reply on which a question starts.
const MARK: &str = "QUESTION:";
pub(crate) const HOW_TO_ASK: &str = "\n# Nobody is watching\nYou are working unattended, so decide what you \
    reasonably can. If you cannot go on without a decision that only the user can make, ask: use your tool for asking \
    the user, or end your reply with a line that starts with `QUESTION:`, and then any options as a list. The answer \
    may take hours, and comes as the next message. Ask nothing once the work is done.\n";
/// The result of the call that asks, and of any after it.
pub(crate) const PASSED_ON: &str = "Your question has gone to the user. End your turn now, with no further call. The answer comes as the next message.";
const NO_TEXT: &str = "That question has no text, so it was not passed on.";

/// Nothing in it is masked or bounded yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentQuestion {
    pub text: String,
    pub options: Vec<String>,
}

/// Where a runtime leaves the question that its tool was called with.
#[derive(Default)]
pub struct QuestionSlot(Mutex<Option<AgentQuestion>>);

impl AgentQuestion {
    /// The question that a reply ends with. One in a code block is only quoted.
    pub(crate) fn in_reply(reply: &str) -> Option<Self> {
        let (mut open_fence, mut found) = (None, None::<Vec<&str>>);
        for line in reply.lines() {
            open_fence = match (open_fence, fence(line)) {
                (Some(open), Some(this)) if this.starts_with(open) => None,
                (open, this) => open.or(this),
            };
            let is_in_code = open_fence.is_some() || line.starts_with("    ");
            match (line.trim_start_matches(['*', '#', ' ']).strip_prefix(MARK), &mut found) {
                (Some(rest), None) if !is_in_code => found = Some(vec![rest.trim_start_matches('*')]),
                (_, Some(lines)) => lines.push(line),
                (_, None) => {}
            }
        }
        let (mut lines, mut options) = (found?, Vec::new());
        while let [_, .., last] = lines[..] {
            match list_item(last) {
                Some(option) => options.insert(0, option.to_owned()),
                None if last.trim().is_empty() => {}
                None => break,
            }
            lines.pop();
        }
        let text = lines.join("\n").trim().to_owned();
        (!text.is_empty()).then_some(Self { text, options })
    }

    /// From the `questions` that the tools of both CLIs take. Several become one, with their options in its text.
    pub(crate) fn in_call(questions: Option<&Value>) -> Self {
        let option = |option: &Value| match (text_at(option, "/label"), text_at(option, "/description")) {
            (label, "") => label.to_owned(),
            (label, description) => format!("{label}: {description}"),
        };
        let one = |asked: &Value| Self {
            text: text_at(asked, "/question").to_owned(),
            options: items(asked.get("options")).map(option).collect(),
        };
        match <[Self; 1]>::try_from(Vec::from_iter(items(questions).map(one))) {
            Ok([only]) => only,
            Err(all) => {
                Self { text: Vec::from_iter(all.iter().map(Self::whole)).join("\n\n"), options: Vec::new() }
            }
        }
    }

    /// Its text, with its options as a list.
    pub fn whole(&self) -> String {
        self.text.clone() + &String::from_iter(self.options.iter().map(|option| format!("\n- {option}")))
    }
}

/// The run of backticks or tildes with which a line begins or ends a code block.
fn fence(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let mark = line.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
    let rest = line.trim_start_matches(mark);
    line.strip_suffix(rest).filter(|fence| fence.len() >= 3 && !rest.contains(mark))
}

fn list_item(line: &str) -> Option<&str> {
    let (bullet, rest) = line.trim().split_once(' ')?;
    let is_number = bullet.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u8>().is_ok());
    (is_number || ["-", "*"].contains(&bullet)).then(|| rest.trim())
}

impl QuestionSlot {
    /// Keeps the turn's first question, and gives what the model is told.
    pub(crate) fn put(&self, question: AgentQuestion) -> &'static str {
        if question.text.trim().is_empty() {
            return NO_TEXT;
        }
        self.0.lock().get_or_insert(question);
        PASSED_ON
    }

    pub(crate) fn is_filled(&self) -> bool {
        self.0.lock().is_some()
    }

    /// The question of a turn that has ended with this reply, if it had one.
    pub fn take(&self, reply: &str) -> Option<AgentQuestion> {
        self.0.lock().take().or_else(|| AgentQuestion::in_reply(reply))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_asks_only_with_the_mark_at_the_start_of_a_line() {
        for (reply, expected) in [
            (
                "I looked.\r\nQUESTION: Which?\r\n\r\n- red\r\n2. blue\r\n",
                Some(("Which?", vec!["red", "blue"])),
            ),
            ("**QUESTION:** Which?\n- a\nOr none?", Some(("Which?\n- a\nOr none?", vec![]))),
            ("QUESTION:\nWhich?", Some(("Which?", vec![]))),
            ("Done. Anything else?", None),
            ("The form has a QUESTION: field.\nQuestion: none", None),
            ("It prints:\n```\nQUESTION: name?\n```", None),
            ("````md\n```\nQUESTION: name?\n```\n````", None),
            ("~~~\nQUESTION: name?\n~~~\n\n    QUESTION: name?\n\n> QUESTION: name?", None),
            ("```sh\nls\n```\n```ls``` ran.\nQUESTION: Which?", Some(("Which?", vec![]))),
            ("QUESTION:", None),
        ] {
            let found = AgentQuestion::in_reply(reply);
            let found =
                found.as_ref().map(|it| (&*it.text, Vec::from_iter(it.options.iter().map(String::as_str))));
            assert_eq!(found, expected, "{reply}");
        }
    }

    #[test]
    fn several_questions_of_one_call_become_one() {
        let colour = json!({"question": "Colour?", "options": [{"label": "red", "description": "warm"}]});
        let asked = AgentQuestion::in_call(Some(&json!([colour, {"question": "Size?"}])));
        assert_eq!(
            asked,
            AgentQuestion { text: "Colour?\n- red: warm\n\nSize?".into(), options: Vec::new() }
        );
    }
}
