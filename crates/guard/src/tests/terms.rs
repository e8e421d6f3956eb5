//! What a verdict says of standing grants. Their effect on outcomes is in `cases/terms.txt`.

use hobble_policy::Grant;

use super::{Project, project_with};
use crate::rules;

#[test]
fn only_installs_and_pushes_of_branches_are_answered_ahead_by_their_rule() {
    let project = project_with("allow add-packages; allow env-file .env");
    assert_eq!(project.judge("npm install left-pad; cat .env").given().len(), 2);
    let liftable = Vec::from_iter(rules::ALL.iter().filter(|rule| rule.ahead.is_some()).map(|rule| rule.id));
    assert_eq!(liftable, ["package.install", "package.add", "git.push-branch", "git.pull-request"]);
}

#[test]
fn a_question_offers_a_grant_only_if_that_would_answer_all_of_it() {
    let offer = |text: &str| Project::new().judge(text).offer().to_vec();
    assert_eq!(offer("cat .env"), [Grant::EnvFile(".env".into())]);
    assert_eq!([offer("cat .env; npm publish"), offer("cat .env.production"), offer("ls")], [[], [], []]);
}

#[test]
fn a_remote_change_is_seen_whichever_rule_decides() {
    let is_remote = |text| Project::new().judge(text).is_remote_change();
    assert!(
        is_remote("cat .env; git push origin topic") && !is_remote("cat .env") && !is_remote("git fetch")
    );
}
