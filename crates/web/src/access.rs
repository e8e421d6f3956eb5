//! Who may use the dashboard.
//!
//! There is no cookie, since a browser would send it to every port of this host. A browser keeps a key for this
//! origin, and signs with it a challenge that is new in each server process. So what an open page
//! sends to another program that has taken over the port is of no use to that program.

use hobble_policy::Hinted;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::HttpError;
use crate::keys::{Keys, is_signed};
use crate::request::Request;

pub(crate) struct Access {
    pub(crate) keys: Keys,
    pub(crate) port: u16,
    pub(crate) challenge: String,
}

/// A request from the user. Only [`Access::admit`] makes one, and every route needs one.
pub(crate) struct Admitted<'a>(&'a Request);

impl std::ops::Deref for Admitted<'_> {
    type Target = Request;

    fn deref(&self) -> &Request {
        self.0
    }
}

impl Access {
    /// Refuses another site's name that leads here, and a request that another origin's page makes.
    pub(crate) fn check_origin(&self, request: &Request) -> Result<(), HttpError> {
        let host = request.header("host").unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        if !["127.0.0.1", "localhost"].contains(&name) || port != self.port.to_string() {
            let why = format!("the dashboard answers only as 127.0.0.1:{0} or localhost:{0}", self.port);
            return Err(HttpError(403, why));
        }
        if request.header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err(HttpError::new(403, "that request came from another origin"));
        }
        Ok(())
    }

    pub(crate) fn sign_in(&self, request: &Request) -> Result<Value, HttpError> {
        #[derive(Deserialize)]
        struct Body {
            code: String,
        }
        let hint = "`hobble serve` prints a new one";
        let spent =
            || HttpError::new(401, Hinted::new("that link has been used, or is over a day old", hint));
        let name = self.keys.spend(&request.json::<Body>()?.code)?.ok_or_else(spent)?;
        let key = self.keys.browser(&name, self.port)?.ok_or_else(spent)?;
        Ok(json!({"name": name, "key": String::from_utf8_lossy(&key)}))
    }

    pub(crate) fn admit<'a>(&self, request: &'a Request) -> Result<Admitted<'a>, HttpError> {
        let hint = "open the link that `hobble serve` prints";
        let unknown = || HttpError::new(401, Hinted::new("you are not signed in", hint));
        let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let token = token.ok_or_else(unknown)?;
        let Some((name, signature)) = token.split_once('.') else {
            return self.keys.is_script_token(token)?.then_some(Admitted(request)).ok_or_else(unknown);
        };
        let key = self.keys.browser(name, self.port)?.ok_or_else(unknown)?;
        let proves = |purpose: &str, signature: &str| {
            is_signed(&key, &format!("{purpose} {}", self.challenge), signature)
        };
        match request.header("x-omg-token") {
            _ if !proves("session", signature) => Err(unknown()),
            _ if request.head.method == "GET" => Ok(Admitted(request)),
            Some(token) if proves("csrf", token) => Ok(Admitted(request)),
            Some(_) => Err(HttpError::new(403, "the CSRF token is wrong")),
            None => Err(HttpError::new(400, "the CSRF token is missing")),
        }
    }
}
