//! Who may use the dashboard.
//!
//! There is no cookie, since a browser would send it to every port of this host. A browser keeps a key for one
//! origin, and signs with it a challenge that is new in each server process.
//!
//! Whoever has once served an origin may own it for good: their script can use what it stores, and stay as an open
//! tab or a service worker. Any local user can serve hobble's port while hobble does not. So a browser signs in at
//! only two origins, and a link's code or a key holds only at the one that it was made for:
//!
//! - This process's own random name under `.localhost`. Nobody has served it before, and no later process takes it.
//! - The user's `dashboard_url`, and only through the socket. A proxy that leads to the port never gets a sign-in.

use std::fs::File;

use axum::response::Redirect;
use hobble_broker::Served;
use hobble_policy::{Hinted, Places, random_name};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Devices;
use crate::error::HttpError;
use crate::keys::{Keys, is_signed};
use crate::request::{Request, Via};

pub(crate) struct Access {
    pub(crate) keys: Keys,
    pub(crate) devices: Devices,
    pub(crate) served: Served,
    pub(crate) challenge: String,
    /// The locked files of the devices that have signed in here.
    held: Mutex<Vec<File>>,
}

/// A request from the user. Only [`Access::admit`] makes one, and every route needs one.
pub(crate) struct Admitted<'a> {
    request: &'a Request,
    /// The id of the device that sent it. A script has none.
    pub(crate) device: Option<&'a str>,
}

impl std::ops::Deref for Admitted<'_> {
    type Target = Request;

    fn deref(&self) -> &Request {
        self.request
    }
}

impl Access {
    pub(crate) fn new(places: &Places, served: Served) -> std::io::Result<Self> {
        let (keys, devices) = (Keys::new(places), Devices::new(places));
        Ok(Self { keys, devices, served, challenge: random_name()?, held: Mutex::default() })
    }

    /// The origin at which a request came, or `None` if no browser signs in there. Refuses another site's name that
    /// leads here, and a request that another origin's page makes. No `Forwarded` header or the like is read.
    fn origin_of(&self, request: &Request) -> Result<Option<String>, HttpError> {
        let Served { port: own_port, name: own_name, public } = &self.served;
        let host = request.header("host").unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        let is_loopback = ["127.0.0.1", "localhost"].contains(&name) || name.ends_with(".localhost");
        let is_public = public.as_ref().is_some_and(|public| public.name() == name);
        let origin = match request.via {
            // Some proxies keep `Host`, and some put their target there.
            Via::Socket if is_public || is_loopback => public.as_ref().map(|url| url.origin().to_owned()),
            Via::Port if is_loopback && port == own_port.to_string() => {
                (name == own_name).then(|| self.served.origin())
            }
            _ => {
                let why =
                    format!("the dashboard answers only as 127.0.0.1:{own_port} or localhost:{own_port}");
                let hint = "a proxy needs `dashboard_url` in config.toml, and must lead to the socket that \
                            `hobble serve` names, not to the port";
                return Err(HttpError::new(403, Hinted::new(why, hint)));
            }
        };
        let expected = origin.clone().unwrap_or_else(|| format!("http://{host}"));
        if request.header("origin").is_some_and(|sent| sent != expected) {
            return Err(HttpError::new(403, "that request came from another origin"));
        }
        Ok(origin)
    }

    /// Checks `Host` and `Origin`. A browser that opens a bookmark or an earlier process's page is sent on to this
    /// process's origin, whose name is no secret.
    pub(crate) fn check_origin(&self, request: &Request) -> Result<Option<Redirect>, HttpError> {
        let is_elsewhere = self.origin_of(request)?.is_none() && request.via == Via::Port;
        let is_visit = request.header("sec-fetch-mode") == Some("navigate");
        let path = request.head.uri.path_and_query().map_or("", |path| path.as_str());
        let target = format!("{}/{}", self.served.origin(), path.trim_start_matches('/'));
        Ok((is_elsewhere && is_visit).then(|| Redirect::to(&target)))
    }

    /// Trades a link's code for a key. A browser that has one keeps it, and so stays one device.
    pub(crate) fn sign_in(&self, request: &Request) -> Result<Value, HttpError> {
        #[derive(Deserialize)]
        struct Body {
            code: String,
        }
        let why = "that link has been used, is over a day old, or is from before a restart";
        let spent = || HttpError::new(401, Hinted::new(why, "`hobble serve` prints a new one"));
        let code = request.json::<Body>()?.code;
        let origin = self.origin_of(request)?.ok_or_else(spent)?;
        if !self.keys.spend(&origin, &code)? {
            return Err(spent());
        }
        if self.admit(request).is_ok_and(|admitted| admitted.device.is_some()) {
            return Ok(json!({}));
        }
        let added = self.devices.add(&origin, request.header("user-agent").unwrap_or_default())?;
        self.held.lock().push(added.lock);
        Ok(json!({"name": added.id, "key": added.key}))
    }

    pub(crate) fn admit<'a>(&self, request: &'a Request) -> Result<Admitted<'a>, HttpError> {
        let hint = "open the link that `hobble serve` prints";
        let unknown = || HttpError::new(401, Hinted::new("you are not signed in", hint));
        let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let token = token.ok_or_else(unknown)?;
        let Some((id, signature)) = token.split_once('.') else {
            let script = Admitted { request, device: None };
            return self.keys.is_script_token(token)?.then_some(script).ok_or_else(unknown);
        };
        let moved = || HttpError::new(410, Hinted::new("the dashboard has a new address", "reload the page"));
        let origin = self.origin_of(request)?.ok_or_else(moved)?;
        let key = self.devices.key(id, &origin).ok_or_else(unknown)?;
        let proves = |purpose: &str, signature: &str| {
            is_signed(&key, &format!("{purpose} {}", self.challenge), signature)
        };
        match request.header("x-omg-token") {
            _ if !proves("session", signature) => return Err(unknown()),
            _ if request.head.method == "GET" => {}
            Some(token) if proves("csrf", token) => {}
            Some(_) => return Err(HttpError::new(403, "the CSRF token is wrong")),
            None => return Err(HttpError::new(400, "the CSRF token is missing")),
        }
        self.devices.note_use(id);
        Ok(Admitted { request, device: Some(id) })
    }
}
