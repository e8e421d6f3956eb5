//! Records of hobble 0.1, which said some things only in words or by a rule's name.
//!
//! These texts are part of the stored format. They stay as they are when a message or a rule is reworded.

use hobble_journal::{Event, NoticeKind};

const REMOTE_RULES: [&str; 5] =
    ["git.push-branch", "git.pull-request", "git.force-push", "net.write", "deploy"];

/// Fills in the fields that a later hobble would have written.
pub(super) fn upgrade(event: &mut Event) {
    match event {
        Event::Notice { node: None, text, kind, .. }
            if &**text == "the run changed nothing, so it has not passed" =>
        {
            *kind = Some(NoticeKind::ChangedNothing);
        }
        Event::Notice { text, kind, .. } if text.starts_with("its reply was sent back") => {
            *kind = Some(NoticeKind::ReplySentBack);
        }
        Event::CallJudged { rule, is_remote_change, .. } => {
            *is_remote_change |= REMOTE_RULES.contains(&rule.as_str());
        }
        Event::NodeFinished { detail, is_malformed, .. } => {
            *is_malformed |= detail.starts_with("the reply does not fit `output`");
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn upgraded(event: Value) -> Value {
        let mut event = serde_json::from_value(event).unwrap();
        upgrade(&mut event);
        json!(event)
    }

    #[test]
    fn an_old_notice_gets_its_kind() {
        for (text, kind) in [
            ("the run changed nothing, so it has not passed", json!("changed_nothing")),
            ("its reply was sent back: no such file", json!("reply_sent_back")),
            ("the level is careful", Value::Null),
        ] {
            assert_eq!(upgraded(json!({"event": "notice", "text": text}))["kind"], kind);
        }
    }

    #[test]
    fn an_old_push_is_a_remote_change() {
        let judged = json!({
            "event": "call_judged", "call": 1, "origin": "agent", "tool": "Bash", "action": "git push", "directory": "",
            "outcome": hobble_policy::Outcome::Confirm, "rule": "git.push-branch", "reason": "",
        });
        assert_eq!(upgraded(judged)["is_remote_change"], true);
    }

    #[test]
    fn an_old_reply_that_did_not_fit_is_malformed() {
        let detail = "the reply does not fit `output`: no `id`";
        let finished =
            json!({"event": "node_finished", "node": "a", "detail": detail, "next": {"is": "failed"}});
        assert_eq!(upgraded(finished)["is_malformed"], true);
    }
}
