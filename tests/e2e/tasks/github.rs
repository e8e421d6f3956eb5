//! A mock of GitHub Enterprise for the real `gh`, with real repositories behind it. It refuses what GitHub does when
//! a pull request is opened. Its CI fails on each commit that has the file `broken`.

use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::grants::PASSWORD;
use crate::grants::forge::Forge;
use crate::kit::{World, write};

pub(crate) const URL: &str = "https://git.example.com/team/app/pull/1";
const LOG: &str = "2026-01-01T00:00:00.0000000Z \x1b[31mthe file broken is there\x1b[0m\n\
    2026-01-01T00:00:01.0000000Z ##[error]Process completed with exit code 1.\n\
    2026-01-01T00:00:02.0000000Z Post job cleanup.\n";

pub(crate) struct GitHub {
    forge: Forge,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The input of each `createPullRequest` that was taken.
    pub(crate) pulls: Vec<Value>,
    /// `MERGED` or `CLOSED`.
    pub(super) ended: Option<&'static str>,
    pub(super) threads: Vec<Value>,
    pub(super) comments: Vec<Value>,
    /// So many of the next looks get a server error.
    pub(super) outages: usize,
    /// The head that the last look was given. As on GitHub, it lags behind a push.
    shown: Option<String>,
}

impl GitHub {
    /// `team/app` is the project's `origin`, and `me/app` is a fork.
    pub(crate) fn start(world: &World) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let api = move |method: &str, target: &str, body: &[u8]| {
            shared.lock().unwrap().answer(method, target, body)
        };
        let forge = Forge::listen(world, Box::new(api));
        write(
            "../.config/gh/hosts.yml",
            format!("git.example.com:\n  oauth_token: {PASSWORD}\n  user: me\n"),
        );
        write("../.config/gh/config.yml", "version: \"1\"\n");
        let script = "git config --global credential.helper store && git remote add origin https://git.example.com/team/app.git &&
            git clone -q --bare . /home/forge/team/app.git && git clone -q --bare . /home/forge/me/app.git";
        world.outside(script).succeeds();
        Self { forge, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Each request to the API that could change something.
    pub(super) fn changes(&self) -> Vec<String> {
        let is_read = |request: &String| {
            request.starts_with("GET ") || request.contains("/api/graphql ") && !request.contains("mutation")
        };
        Vec::from_iter(
            self.forge
                .logged_in()
                .into_iter()
                .filter(|request| request.contains("/api/") && !is_read(request)),
        )
    }
}

/// What git prints in the repository of `owner`, if it succeeds.
pub(super) fn git(owner: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("-C")
        .arg(format!("/home/forge/{owner}/app.git"))
        .args(["-c", "user.name=Other", "-c", "user.email=other@example.com"])
        .args(arguments)
        .output()
        .unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
}

pub(crate) fn tip(owner: &str, branch: &str) -> Option<String> {
    git(owner, &["rev-parse", "--verify", &format!("refs/heads/{branch}")])
}

pub(super) fn comment(author: &str, association: &str, body: &str) -> Value {
    let author = json!({"__typename": "User", "login": author});
    json!({"id": body, "body": body, "author": author, "authorAssociation": association, "viewerDidAuthor": false})
}

/// On line 1 of `add.sh`.
pub(super) fn thread(author: &str, can_push: bool, body: &str) -> Value {
    let mut comment = comment(author, "MEMBER", body);
    comment["pullRequestReview"] = json!({"authorCanPushToRepository": can_push});
    json!({"isResolved": false, "path": "add.sh", "line": 1, "comments": {"nodes": [comment]}})
}

fn head_of(pull: &Value) -> (&str, &str) {
    let head = pull["headRefName"].as_str().unwrap();
    head.split_once(':').unwrap_or(("team", head))
}

impl State {
    fn answer(&mut self, method: &str, target: &str, body: &[u8]) -> Option<(u16, Vec<u8>)> {
        let as_json =
            |status, value: Value| (status, format!("Content-Type: application/json\r\n\r\n{value}").into());
        let path = target.strip_prefix("/api/")?;
        Some(match (method, path.strip_prefix("v3/repos/team/app/").unwrap_or(path)) {
            ("POST", "graphql") if self.outages > 0 => {
                self.outages -= 1;
                as_json(502, json!({"message": "Server Error"}))
            }
            ("POST", "graphql") => match self.graphql(&serde_json::from_slice(body).unwrap()) {
                Ok(data) => as_json(200, json!({"data": data})),
                Err(message) => as_json(200, json!({"data": null, "errors": [{"message": message}]})),
            },
            ("GET", "actions/jobs/7/logs") => {
                (302, "Location: https://git.example.com/api/log\r\n\r\n".into())
            }
            ("GET", "log") => (200, format!("Content-Type: text/plain\r\n\r\n{LOG}").into()),
            ("GET", "collaborators/writer/permission") => as_json(200, json!({"permission": "write"})),
            ("GET", "collaborators/reader/permission") => as_json(200, json!({"permission": "read"})),
            ("GET", "v3/meta") => as_json(200, json!({"installed_version": "3.17.0"})),
            _ => as_json(404, json!({"message": "Not Found"})),
        })
    }

    fn graphql(&mut self, request: &Value) -> Result<Value, &'static str> {
        let (query, variables) = (request["query"].as_str().unwrap(), &request["variables"]);
        if query.contains("createPullRequest(") {
            return self.create(&variables["input"]);
        }
        let name = variables.get("name").or(variables.get("repo"));
        if variables["owner"] != "team" || name.is_none_or(|name| name != "app") {
            return Err("Could not resolve to a Repository with that name.");
        }
        let default = json!({"name": "main"});
        let repository = if query.contains("pullRequest(number:") && variables["number"] == 1 {
            json!({"pullRequest": self.status()})
        } else if query.contains("pullRequests(") {
            let node = |pull: &Value| {
                let (owner, branch) = head_of(pull);
                json!({"url": URL, "state": "OPEN", "baseRefName": pull["baseRefName"], "headRefName": branch,
                    "isCrossRepository": owner != "team", "headRepositoryOwner": {"login": owner}})
            };
            json!({"pullRequests": {"nodes": Vec::from_iter(self.pulls.iter().map(node))}, "defaultBranchRef": default})
        } else {
            json!({"id": "R1", "name": "app", "owner": {"login": "team"}, "viewerPermission": "WRITE", "defaultBranchRef": default})
        };
        Ok(json!({"repository": repository}))
    }

    fn create(&mut self, input: &Value) -> Result<Value, &'static str> {
        let length = |key: &str| input[key].as_str().unwrap().chars().count();
        let (owner, branch) = head_of(input);
        let head = tip(owner, branch).ok_or("Head sha can't be blank")?;
        let base = tip("team", input["baseRefName"].as_str().unwrap()).ok_or("Base ref must be a branch")?;
        if git("team", &["merge-base", "--is-ancestor", &head, &base]).is_some() {
            return Err("No commits between the two branches");
        } else if !(1..=256).contains(&length("title")) || length("body") > 65_536 {
            return Err("Title is blank, or it or the body is too long");
        } else if self.pulls.iter().any(|pull| pull["headRefName"] == input["headRefName"]) {
            return Err("A pull request already exists");
        }
        self.pulls.push(input.clone());
        Ok(json!({"createPullRequest": {"pullRequest": {"id": "P1", "url": URL}}}))
    }

    fn status(&mut self) -> Value {
        let (owner, branch) = head_of(&self.pulls[0]);
        let now = tip(owner, branch).unwrap();
        let head = self.shown.replace(now.clone()).unwrap_or(now);
        let outcome = if git(owner, &["cat-file", "-e", &format!("{head}:broken")]).is_some() {
            "FAILURE"
        } else {
            "SUCCESS"
        };
        let check = json!({"__typename": "CheckRun", "databaseId": 7, "name": "lint", "status": "COMPLETED",
            "conclusion": outcome, "checkSuite": {"workflowRun": {"workflow": {"name": "CI"}}}});
        let commit =
            json!({"oid": head, "statusCheckRollup": {"state": outcome, "contexts": {"nodes": [check]}}});
        json!({"state": self.ended.unwrap_or("OPEN"), "commits": {"nodes": [{"commit": commit}]}, "reviews": {"nodes": []},
            "reviewThreads": {"nodes": self.threads}, "comments": {"nodes": self.comments}})
    }
}
