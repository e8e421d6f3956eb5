use std::sync::{Arc, Mutex};

use hobble_scripted_model::{Request, Response, Server};
use serde_json::{Value, json};

use super::{CLAUDE, World, write};

/// A scripted model that the user's `claude` is logged in to, with a made-up login.
pub(crate) struct Model {
    server: Server,
    requests: Arc<Mutex<Vec<Request>>>,
}

pub(crate) fn tool(name: &'static str, input: Value) -> Response {
    Response::Tools(vec![(name, input)])
}

pub(crate) fn bash(command: &str) -> Response {
    tool("Bash", json!({"command": command}))
}

pub(crate) fn reply(text: &str) -> Response {
    Response::Text(text.into())
}

impl Model {
    pub(crate) const TOKEN: &str = "canary.login";
    pub(crate) const LOGIN: &str = "/home/user/.claude/.credentials.json";

    /// Every conversation gets these turns, in order.
    pub(crate) fn scripted(world: &World, turns: Vec<Response>) -> Self {
        Self::by_prompt(world, vec![("", turns)])
    }

    /// A conversation gets the turns of the first script whose words are in its first message.
    pub(crate) fn by_prompt(world: &World, scripts: Vec<(&'static str, Vec<Response>)>) -> Self {
        Self::answering(world, move |messages| {
            let turns = &scripts.iter().find(|(words, _)| messages[0].to_string().contains(words)).unwrap().1;
            let turn = messages.iter().filter(|message| message["role"] == "assistant").count();
            turns.get(turn).cloned().unwrap_or_else(|| reply("the script has run out"))
        })
    }

    pub(crate) fn answering(
        world: &World,
        answer: impl Fn(&[Value]) -> Response + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let server = Server::start(move |request| {
            seen.lock().unwrap().push(request.clone());
            match request.is_for_the_model() {
                true => answer(&messages(request)),
                false => Response::Json(404, json!({})),
            }
        });
        let model = Self { server: server.unwrap(), requests };
        Self::log_in(4_102_444_800_000);
        model.configure(world, &format!("command = '{CLAUDE}'"));
        model
    }

    pub(crate) fn log_in(expires_at: u64) {
        let login = json!({"claudeAiOauth": {
            "accessToken": Self::TOKEN, "refreshToken": "canary.refresh", "expiresAt": expires_at,
            "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
        }});
        write(Self::LOGIN, login.to_string());
    }

    pub(crate) fn configure(&self, world: &World, more: &str) {
        world.configure(&format!("[runtimes.claude]\nbase_url = '{}'\n{more}\n", self.url()));
    }

    pub(crate) fn url(&self) -> String {
        self.server.url()
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.is_for_the_model()).cloned().collect()
    }

    /// Whether `text` was in the body of any request.
    pub(crate) fn saw(&self, text: &str) -> bool {
        self.requests.lock().unwrap().iter().any(|request| request.body.contains(text))
    }

    /// What the tools returned in the last conversation, in order.
    pub(crate) fn results(&self) -> Vec<String> {
        let messages = messages(self.requests().last().unwrap());
        let blocks = messages.iter().filter_map(|message| message["content"].as_array()).flatten();
        let results = blocks.filter(|block| block["type"] == "tool_result").map(|block| &block["content"]);
        results.map(|content| content.as_str().map_or_else(|| content.to_string(), str::to_owned)).collect()
    }
}

fn messages(request: &Request) -> Vec<Value> {
    serde_json::from_value(serde_json::from_str::<Value>(&request.body).unwrap()["messages"].take()).unwrap()
}
