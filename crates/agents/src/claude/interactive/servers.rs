//! The MCP servers in the CLI's settings.

use std::collections::BTreeMap;
use std::path::Path;

use hobble_broker::{McpServer, Session};
use hobble_policy::{BaseUrl, HostRule};
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::Object;
use crate::cli::{entries, items};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Described {
    r#type: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    oauth: Option<Object>,
}

#[derive(Default)]
pub(crate) struct Servers {
    pub(crate) local: Vec<McpServer>,
    /// The hosts of the remote servers, which the CLI reaches itself.
    pub(crate) hosts: Vec<HostRule>,
    pub(crate) for_the_cli: Object,
    pub(crate) left_out: Vec<String>,
}

impl Servers {
    /// `state` is `.claude.json`, `shared` the project's `.mcp.json`, and `settings` the user's own files.
    pub(crate) fn find(
        session: &Session,
        cwd: &Path,
        state: &Object,
        shared: &Object,
        settings: [&Object; 2],
    ) -> Self {
        let here = [session.workspace(), cwd]
            .into_iter()
            .filter_map(|folder| state.get("projects")?.get(folder.to_str()?)?.as_object());
        let choices: Vec<&Object> = here.clone().chain(settings).collect();
        let is_in =
            |list: &str, name: &str| choices.iter().any(|file| items(file.get(list)).any(|n| n == name));
        let all_approved =
            choices.iter().any(|file| file.get("enableAllProjectMcpServers") == Some(&json!(true)));
        let of_project = entries(shared.get("mcpServers"))
            .filter(|(name, _)| !is_in("disabledMcpjsonServers", name))
            .map(|(name, server)| (name, (server, false)));
        let of_user = [state].into_iter().chain(here).flat_map(|file| entries(file.get("mcpServers")));
        let all: BTreeMap<_, _> =
            of_project.chain(of_user.map(|(name, server)| (name, (server, true)))).collect();

        let mut servers = Self::default();
        for (name, (server, is_the_users)) in
            all.into_iter().filter(|(name, _)| !is_in("disabledMcpServers", name))
        {
            let added = match is_the_users || all_approved || is_in("enabledMcpjsonServers", name) {
                true => servers.add(session, name, server, is_the_users),
                false => Err("you have not approved it in claude".into()),
            };
            servers.left_out.extend(added.err().map(|why| format!("the MCP server `{name}` ({why})")));
        }
        servers
    }

    fn add(
        &mut self,
        session: &Session,
        name: &str,
        server: &Value,
        is_the_users: bool,
    ) -> Result<(), String> {
        let server = Described::deserialize(server).map_err(|_| "its entry cannot be read")?;
        let (machine, own) = (session.machine(), session.machine().settings.mcp(name).variables);
        let lookup = |variable: &str| match variable {
            "CLAUDE_PROJECT_DIR" => session.workspace().to_str(),
            "HOME" => machine.places.home.to_str(),
            _ if is_the_users => own.get(variable).map(String::as_str).or(machine.environment.get(variable)),
            _ => None,
        };
        let fill = |text: &String| expand(text, &lookup);
        let fill_all = |map: &BTreeMap<String, String>| -> Result<BTreeMap<String, String>, String> {
            map.iter().map(|(key, value)| Ok((key.clone(), fill(value)?))).collect()
        };
        let entry = match (&server.command, &server.url, server.r#type.as_deref()) {
            (Some(program), _, None | Some("stdio")) => {
                let words =
                    [program].into_iter().chain(&server.args).map(fill).collect::<Result<Vec<_>, _>>()?;
                let command = shlex::try_join(words.iter().map(String::as_str)).map_err(|e| e.to_string())?;
                let local =
                    McpServer { name: name.into(), command, variables: fill_all(&server.env)?, is_the_users };
                let (command, args) = local.relay_command();
                let entry = json!({"command": command, "args": args});
                self.local.push(local);
                entry
            }
            (_, Some(url), Some(kind @ ("http" | "sse"))) => {
                let BaseUrl { url, host } = BaseUrl::try_from(fill(url)?)?;
                let headers = fill_all(&server.headers)?;
                // The CLI would fill in what is left, from variables of its own.
                if headers.values().chain([&url]).any(|text| text.contains("${")) {
                    return Err("its entry cannot be read".into());
                }
                let allowed = if is_the_users { Some(host.clone()) } else { session.standing_host(&url) };
                let allowed = allowed.filter(|_| !session.is_offline());
                self.hosts.push(allowed.ok_or(format!("commands may not reach {host}"))?);
                let fields = [("type", json!(kind)), ("url", json!(url)), ("headers", json!(headers))];
                let oauth = server.oauth.filter(|_| is_the_users).map(|oauth| ("oauth", oauth.into()));
                fields.into_iter().chain(oauth).collect()
            }
            _ => return Err("hobble knows stdio, http and sse".into()),
        };
        self.for_the_cli.insert(name.to_owned(), entry);
        Ok(())
    }
}

/// `${NAME}` and `${NAME:-default}`, as the CLI reads them.
fn expand<'a>(mut text: &str, lookup: &impl Fn(&str) -> Option<&'a str>) -> Result<String, String> {
    let mut done = String::new();
    while let Some((before, after)) = text.split_once("${")
        && let Some((inside, rest)) = after.split_once('}')
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, text)| (name, Some(text)));
        done.extend([before, lookup(name).or(default).ok_or(format!("it gets no `{name}`"))?]);
        text = rest;
    }
    Ok(done + text)
}
