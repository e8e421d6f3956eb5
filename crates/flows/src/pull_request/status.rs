//! How a pull request stands: GitHub's answer to `status.graphql`, in plain types. All its text is an outsider's.

use std::collections::BTreeMap;

use hobble_policy::printable_line;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{PullRequestError, Result};

const REQUEST: &str = "/data/repository/pullRequest";
const HEAD: &str = "/commits/nodes/0/commit/oid";
/// The lists that come in pages, the newest first, each with the query's variable for its cursor.
const LISTS: [(&str, &str); 4] = [
    ("checks", "/commits/nodes/0/commit/statusCheckRollup/contexts"),
    ("reviews", "/reviews"),
    ("threads", "/reviewThreads"),
    ("comments", "/comments"),
];
const MAX_PAGES: usize = 10;

#[derive(Debug, PartialEq)]
pub(super) struct Status {
    pub(super) state: State,
    /// Its last commit, which the checks are of.
    pub(super) head: String,
    /// Of those that have one name, the latest.
    pub(super) checks: Vec<Check>,
    /// GitHub's own word on all checks, which may be more than are listed.
    pub(super) is_green: bool,
    /// Those that may ask for a change. An approval, a draft, and what is resolved, hidden or dismissed do not.
    pub(super) comments: Vec<Comment>,
    /// Otherwise a list was too long to be read to its start, and a comment or a failure may be missing.
    pub(super) is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum State {
    Open,
    Closed,
    Merged,
}

#[derive(Debug, PartialEq)]
pub(super) struct Check {
    pub(super) name: String,
    pub(super) progress: Progress,
    pub(super) summary: String,
    /// Set for a job of GitHub Actions, which has a log.
    pub(super) job: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Progress {
    Running,
    Failed,
    /// Also skipped or cancelled, which no change to the code mends.
    Ended,
}

#[derive(Debug, PartialEq)]
pub(super) struct Comment {
    pub(super) id: String,
    /// An app's name ends in `[bot]`, so that no account can pass for it.
    pub(super) author: String,
    pub(super) standing: Standing,
    /// Its file and line.
    pub(super) place: Option<String>,
    pub(super) body: String,
}

/// Whether a comment's author has a say in the repository.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    /// The user, someone with write access, or an installed app that begins a review thread. An app's other comments
    /// may repeat what anyone has told it.
    Trusted,
    /// A member or a collaborator, who may have only read access.
    Unknown,
    Outsider,
}

impl Status {
    /// `ask` gives GitHub's answer to the query, with these further variables as `NAME=VALUE`.
    pub(super) fn read(mut ask: impl FnMut(&[String]) -> Result<String>) -> Result<Self> {
        let mut page = |cursors: &[String]| -> Result<Value> {
            let answer: Value = serde_json::from_str(&ask(cursors)?).map_err(unreadable)?;
            Ok(at(&answer, REQUEST).clone())
        };
        let mut request = page(&[])?;
        for _ in 1..MAX_PAGES {
            let lists = Vec::from_iter(LISTS.into_iter().filter(|(_, list)| has_more(at(&request, list))));
            if lists.is_empty() {
                break;
            }
            let cursor = |(name, list): &(&str, &str)| {
                format!("{name}={}", text(at(&request, list), "/pageInfo/startCursor"))
            };
            let earlier = page(&Vec::from_iter(lists.iter().map(cursor)))?;
            if at(&earlier, HEAD) != at(&request, HEAD) {
                return Err(unreadable("the pull request changed while it was read"));
            }
            for (_, list) in lists {
                let all = Value::from_iter(nodes(&earlier, list).chain(nodes(&request, list)).cloned());
                if let Some(list_so_far) = request.pointer_mut(list) {
                    *list_so_far = json!({"nodes": all, "pageInfo": at(at(&earlier, list), "/pageInfo")});
                }
            }
        }
        Self::parse(&request)
    }

    fn parse(request: &Value) -> Result<Self> {
        let mut is_whole = !LISTS.iter().any(|(_, list)| has_more(at(request, list)));
        let commit = at(request, "/commits/nodes/0/commit");
        let head = at(request, HEAD).as_str().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let mut runs = Vec::from_iter(nodes(commit, "/statusCheckRollup/contexts"));
        runs.sort_by_key(|run| at(run, "/databaseId").as_u64());
        let checks =
            BTreeMap::from_iter(runs.into_iter().map(check).map(|check| (check.name.clone(), check)));

        let asks = |review: &&Value| ["CHANGES_REQUESTED", "COMMENTED"].contains(&text(review, "/state"));
        let mut comments =
            Vec::from_iter(nodes(request, "/reviews").filter(asks).filter_map(|it| comment(it, None)));
        for thread in nodes(request, "/reviewThreads").filter(|thread| at(thread, "/isResolved") != true) {
            let line = at(thread, "/line").as_u64().or(at(thread, "/originalLine").as_u64());
            let place =
                text(thread, "/path").to_owned() + &line.map(|line| format!(":{line}")).unwrap_or_default();
            is_whole &= !has_more(at(thread, "/comments"));
            let submitted = nodes(thread, "/comments").filter(|it| text(it, "/state") != "PENDING");
            comments.extend(submitted.filter_map(|it| comment(it, Some(&place))));
        }
        comments.extend(nodes(request, "/comments").filter_map(|it| comment(it, None)));
        Ok(Self {
            state: State::deserialize(at(request, "/state")).map_err(unreadable)?,
            head: head.ok_or_else(|| unreadable("the answer names no commit"))?.to_owned(),
            checks: checks.into_values().collect(),
            is_green: text(commit, "/statusCheckRollup/state") == "SUCCESS",
            comments,
            is_whole,
        })
    }
}

fn unreadable(why: impl ToString) -> PullRequestError {
    PullRequestError::Unreachable { command: "gh api", complaint: printable_line(&why.to_string()) }
}

fn has_more(list: &Value) -> bool {
    at(list, "/pageInfo/hasPreviousPage") == true
}

fn check(node: &Value) -> Check {
    let workflow = at(node, "/checkSuite/workflowRun/workflow/name").as_str();
    let name = [text(node, "/name"), text(node, "/context")].concat();
    let outcome = ["/state", "/conclusion"].iter().find_map(|key| at(node, key).as_str());
    let progress = match outcome {
        None | Some("PENDING" | "EXPECTED") => Progress::Running,
        Some("ERROR" | "FAILURE" | "STARTUP_FAILURE" | "TIMED_OUT") => Progress::Failed,
        Some(_) => Progress::Ended,
    };
    Check {
        name: workflow.map(|workflow| format!("{workflow} / ")).unwrap_or_default() + &name,
        progress,
        summary: ["/title", "/summary", "/description"]
            .map(|key| text(node, key))
            .join("\n")
            .trim()
            .to_owned(),
        job: workflow.and(at(node, "/databaseId").as_u64()),
    }
}

fn comment(node: &Value, place: Option<&str>) -> Option<Comment> {
    let body = text(node, "/body").trim();
    if body.is_empty() || at(node, "/isMinimized") == true {
        return None;
    }
    let keys = ["/authorCanPushToRepository", "/pullRequestReview/authorCanPushToRepository"];
    let can_push = keys.iter().find_map(|key| at(node, key).as_bool());
    let is_app = text(node, "/author/__typename") == "Bot";
    let standing = match (can_push, text(node, "/authorAssociation")) {
        _ if at(node, "/viewerDidAuthor") == true => Standing::Trusted,
        _ if is_app => {
            let begins_thread = place.is_some() && at(node, "/replyTo").is_null();
            if begins_thread { Standing::Trusted } else { Standing::Outsider }
        }
        (Some(true), _) | (None, "OWNER") => Standing::Trusted,
        (None, "MEMBER" | "COLLABORATOR") => Standing::Unknown,
        _ => Standing::Outsider,
    };
    Some(Comment {
        id: text(node, "/id").to_owned(),
        author: at(node, "/author/login").as_str().unwrap_or("ghost").to_owned()
            + if is_app { "[bot]" } else { "" },
        standing,
        place: place.map(str::to_owned),
        body: body.to_owned(),
    })
}

/// Almost any part of an answer may be null.
fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    at(value, pointer).as_str().unwrap_or_default()
}

fn nodes<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    at(at(value, pointer), "/nodes").as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::Standing::{Outsider, Trusted, Unknown};
    use super::*;

    fn status(mut request: Value, checks: Value) -> Status {
        request["state"] = json!("OPEN");
        let commit = json!({"oid": "abc", "statusCheckRollup": {"contexts": {"nodes": checks}}});
        request["commits"] = json!({"nodes": [{"commit": commit}]});
        Status::parse(&request).unwrap()
    }

    #[test]
    fn a_flood_of_comments_hides_none_unsaid() {
        for (pages, is_whole) in [(1, true), (MAX_PAGES, true), (MAX_PAGES + 1, false)] {
            let status = Status::read(|cursors| {
                let page = match cursors {
                    [only] => only.strip_prefix("comments=").unwrap().parse::<usize>().unwrap() - 1,
                    _ => pages,
                };
                let request = json!({
                    "state": "OPEN", "commits": {"nodes": [{"commit": {"oid": "abc"}}]},
                    "reviews": {"nodes": [{"state": "COMMENTED", "body": "review"}]},
                    "comments": {
                        "nodes": [{"body": page.to_string()}],
                        "pageInfo": {"hasPreviousPage": page > 1, "startCursor": page.to_string()},
                    },
                });
                Ok(json!({"data": {"repository": {"pullRequest": request}}}).to_string())
            })
            .unwrap();
            assert_eq!((status.is_whole, status.comments.len()), (is_whole, 1 + pages.min(MAX_PAGES)));
            assert_eq!(status.comments[1].body == "1", is_whole);
        }
    }

    #[test]
    fn an_app_and_an_account_never_share_a_name() {
        let by = |kind| json!({"body": "text", "author": {"__typename": kind, "login": "lint"}});
        let status = status(json!({"comments": {"nodes": [by("Bot"), by("User")]}}), json!([]));
        assert_eq!(Vec::from_iter(status.comments.iter().map(|it| &*it.author)), ["lint[bot]", "lint"]);
    }

    #[test]
    fn a_comment_counts_by_its_place_and_its_authors_access() {
        let (bot, writer) = (json!({"__typename": "Bot"}), json!({"authorCanPushToRepository": true}));
        let reader = json!({"authorCanPushToRepository": false});
        for (list, mut node, expected) in [
            ("comments", json!({"authorAssociation": "CONTRIBUTOR"}), Some(Outsider)),
            ("comments", json!({"authorAssociation": "MEMBER"}), Some(Unknown)),
            ("comments", json!({"authorAssociation": "OWNER"}), Some(Trusted)),
            ("comments", json!({"viewerDidAuthor": true}), Some(Trusted)),
            ("comments", json!({"viewerDidAuthor": true, "isMinimized": true}), None),
            ("comments", json!({"author": bot}), Some(Outsider)),
            ("reviews", json!({"state": "COMMENTED", "authorCanPushToRepository": true}), Some(Trusted)),
            ("reviews", json!({"state": "APPROVED", "authorCanPushToRepository": true}), None),
            ("reviews", json!({"state": "PENDING", "viewerDidAuthor": true}), None),
            ("open", json!({"pullRequestReview": writer}), Some(Trusted)),
            ("open", json!({"pullRequestReview": reader, "authorAssociation": "MEMBER"}), Some(Outsider)),
            ("open", json!({"author": bot}), Some(Trusted)),
            ("open", json!({"author": bot, "replyTo": {"id": "1"}}), Some(Outsider)),
            ("open", json!({"state": "PENDING", "viewerDidAuthor": true}), None),
            ("resolved", json!({"pullRequestReview": writer}), None),
        ] {
            node["body"] = json!("text");
            let thread = json!({"isResolved": list == "resolved", "comments": {"nodes": [node]}});
            let request = match list {
                "open" | "resolved" => json!({"reviewThreads": {"nodes": [thread]}}),
                _ => json!({list: {"nodes": [node]}}),
            };
            let found = status(request, json!([])).comments.first().map(|comment| comment.standing);
            assert_eq!(found, expected, "{list} {node}");
        }
    }

    #[test]
    fn of_a_check_that_ran_again_the_latest_counts() {
        let checks = json!([
            {"databaseId": 2, "name": "again", "conclusion": null},
            {"databaseId": 1, "name": "again", "conclusion": "FAILURE"},
            {"databaseId": 3, "name": "cancelled", "conclusion": "CANCELLED"},
            {"context": "other", "state": "ERROR"},
        ]);
        let progress = Vec::from_iter(status(json!({}), checks).checks.iter().map(|check| check.progress));
        assert_eq!(progress, [Progress::Running, Progress::Ended, Progress::Failed]);
    }
}
