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

    #[test]
    fn an_old_record_gets_the_fields_that_it_lacks() {
        let notice = |text| json!({"event": "notice", "text": text});
        let push = json!({
            "event": "call_judged", "call": 1, "origin": "agent", "tool": "Bash", "action": "git push", "directory": "",
            "outcome": hobble_policy::Outcome::Confirm, "rule": "git.push-branch", "reason": "",
        });
        let detail = "the reply does not fit `output`: no `id`";
        let misfit =
            json!({"event": "node_finished", "node": "a", "detail": detail, "next": {"is": "failed"}});
        for (event, field, expected) in [
            (notice("the run changed nothing, so it has not passed"), "kind", json!("changed_nothing")),
            (notice("its reply was sent back: no such file"), "kind", json!("reply_sent_back")),
            (notice("the level is careful"), "kind", Value::Null),
            (push, "is_remote_change", json!(true)),
            (misfit, "is_malformed", json!(true)),
        ] {
            let mut event = serde_json::from_value(event).unwrap();
            super::upgrade(&mut event);
            assert_eq!(json!(event)[field], expected);
        }
    }
}
