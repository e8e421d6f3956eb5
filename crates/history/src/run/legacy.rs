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
