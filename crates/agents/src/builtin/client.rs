//! One request to a model, tried again where that may help. Only a reply that has come whole is given out.

use std::time::Duration;

use hobble_broker::{Session, Stop};
use hobble_policy::{Api, Hinted};
use jiff::Timestamp;
use reqwest::Client;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::message::{Tool, Usage};
use super::network::wait_for;
use super::transcript::{Entry, Original, Reply, Source};
use super::wire::{self, Received, Request, Trouble};
use super::{ChatUi, ChatUpdate, Meter, Model, replay};
use crate::{AgentError, NoReplyCause, Result};

/// The seconds to wait before each further try, unless the provider names a time.
const PAUSES: [u64; 5] = [0, 2, 4, 8, 16];
/// A longer pause is a usage limit.
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// An error with one of these is about reasoning that was sent back, as after a change of key or account.
const ABOUT_REASONING: [&str; 5] = ["encrypted", "not persisted", "reasoning", "signature", "thinking"];

pub(super) struct Asking<'a> {
    pub(super) instructions: &'a str,
    pub(super) tools: &'a [Tool],
    pub(super) entries: &'a [Entry],
    pub(super) ui: Option<&'a dyn ChatUi>,
}

pub(super) struct Answer {
    pub(super) reply: Reply,
    pub(super) usage: Option<Usage>,
    /// One that met the model's output limit has lost its calls, since the last may be half of one.
    pub(super) is_cut: bool,
}

/// `None` if the request is too long for the model.
pub(super) fn ask(
    (model, client): (&mut Model, &Client),
    asking: &Asking,
    meter: &Meter,
    session: &Session,
    stop: &Stop,
) -> Result<Option<Answer>> {
    let &Asking { instructions, tools, entries, ui } = asking;
    let briefing = hex::encode(Sha256::digest(json!([instructions, tools]).to_string()));
    let name = model.name().to_owned();
    let said = |why: &str| session.masker().mask(&format!("{name}: {why}")).to_string();
    let explained = |why: &Hinted| Hinted { message: said(&why.message), hint: why.hint.clone() };
    let mut run = replay::unbroken_run(entries, &name, &source(model, &briefing));
    let mut pauses = PAUSES.into_iter().map(Duration::from_secs);
    let mut has_switched_field = false;
    loop {
        let turns = replay::turns(entries, run);
        let request = Request { model, instructions, tools, cache_key: &briefing, turns: &turns };
        let (received, ended) = stream(client, &request, ui, session, stop)?;
        if let Err(trouble) = &ended
            && (received.usage.is_some() || matches!(trouble, Trouble::BrokeOff(_)))
        {
            meter.add(asking, None, received.usage, model);
        }
        let (why, pause) = match ended {
            Ok(()) => {
                let images = replay::count_images(entries);
                let original =
                    Original { source: source(model, &briefing), earlier: run, images, parts: Vec::new() };
                return Ok(Some(answer(model, received, original)));
            }
            Err(Trouble::TooLong) => return Ok(None),
            Err(Trouble::Refused { status: 400 | 422, why }) if run > 0 && is_about_reasoning(&why) => {
                session.notice(&format!("{}; going on without its earlier reasoning", said(&why)))?;
                run = 0;
                continue;
            }
            Err(Trouble::Refused { status: 400 | 422, why })
                if !has_switched_field && is_about_field(model, &why) =>
            {
                model.reasoning_field = Some(!model.needs_reasoning_field());
                has_switched_field = true;
                continue;
            }
            Err(Trouble::Refused { status: 404 | 405 | 501, .. }) if model.provider.may_lack_responses() => {
                model.provider.api = Api::Openai;
                run = replay::unbroken_run(entries, &name, &source(model, &briefing));
                continue;
            }
            Err(Trouble::Refused { status, why }) => {
                return Err(AgentError::Failed(explained(&with_hint(model, status, why))));
            }
            Err(Trouble::Lasting(why)) => return Err(AgentError::Failed(explained(&why))),
            Err(Trouble::Passing { why, pause: Some(pause) }) if pause > LONGEST_PAUSE => {
                let resets = Timestamp::now().checked_add(pause).ok();
                let why =
                    Hinted::new(why, format!("it asks for a pause of {} minutes", pause.as_secs() / 60));
                return Err(AgentError::NoReply(NoReplyCause::UsageLimit { resets }, explained(&why)));
            }
            Err(Trouble::Passing { why, pause }) => {
                (why.into(), pauses.next().map(|own| pause.unwrap_or(own)))
            }
            Err(Trouble::BrokeOff(why)) => (why.into(), pauses.next()),
            // A server that has not been started is not worth a wait.
            Err(Trouble::Unreachable(why)) => (why, pauses.next().filter(Duration::is_zero)),
        };
        let pause = pause.ok_or_else(|| AgentError::NoReply(NoReplyCause::Outage, explained(&why)))?;
        meter.require_room(model)?;
        let first_line = why.message.lines().next().unwrap_or_default();
        session.notice(&format!("{}; trying again in {} s", said(first_line), pause.as_secs()))?;
        wait_for(stop, async { tokio::time::sleep(pause).await })?;
    }
}

/// Sends the request once, and shows its words, masked, as they come.
fn stream(
    client: &Client,
    request: &Request,
    ui: Option<&dyn ChatUi>,
    session: &Session,
    stop: &Stop,
) -> Result<(Received, Result<(), Trouble>)> {
    let (mut mask, mut has_spoken) = (session.masker().stream(), false);
    let show = |update: ChatUpdate| {
        if let Some(ui) = ui {
            ui.show(update);
        }
    };
    show(ChatUpdate::Waiting);
    let mut received = Received::default();
    let posted = wire::post(client, request, &mut received, |words| {
        has_spoken = true;
        show(ChatUpdate::Words(&String::from_utf8_lossy(&mask.push(words.as_bytes()))));
    });
    let ended = wait_for(stop, posted);
    if has_spoken {
        // An answer that breaks off may do so within a secret.
        let rest = if matches!(ended, Ok(Ok(()))) { mask.flush() } else { mask.pause() };
        show(ChatUpdate::Words(&String::from_utf8_lossy(&rest)));
        show(ChatUpdate::EndOfWords);
    }
    Ok((received, ended?))
}

/// Claude's thinking is bound to the instructions and the tools, also behind another provider's API.
fn source(model: &Model, briefing: &str) -> Source {
    let is_bound = model.provider.api == Api::Anthropic || model.own_name().contains("claude");
    Source { api: model.provider.api, bound_to: is_bound.then(|| briefing.to_owned()) }
}

fn answer(model: &Model, received: Received, mut original: Original) -> Answer {
    let Received { parts, text, mut calls, usage, is_cut, .. } = received;
    if is_cut {
        calls.clear();
    } else if calls.iter().all(replay::is_well_formed) {
        original.parts = parts;
    }
    let model = model.name().to_owned();
    Answer {
        reply: Reply { model, text, calls, thoughts: Vec::new(), original: Some(original) },
        usage,
        is_cut,
    }
}

fn is_about_reasoning(why: &str) -> bool {
    let why = why.to_ascii_lowercase();
    ABOUT_REASONING.iter().any(|words| why.contains(words))
}

/// Whether an error is about the field of [`Model::needs_reasoning_field`].
fn is_about_field(model: &Model, why: &str) -> bool {
    match model.provider.api {
        Api::Openai => why.contains("reasoning_content"),
        Api::OpenaiResponses => why.to_ascii_lowercase().contains("encrypted"),
        Api::Anthropic | Api::Google | Api::Ollama => false,
    }
}

fn with_hint(model: &Model, status: u16, why: String) -> Hinted {
    let provider = &model.provider.name;
    match status {
        401 | 403 => Hinted::new(why, &model.provider.key_hint),
        _ if model.provider.api == Api::Openai && why.contains("/v1/responses") => {
            Hinted::new(why, format!("set `api = \"openai-responses\"` under [providers.{provider}]"))
        }
        404 => Hinted::new(why, "check the model's name; `/model` in a chat lists them"),
        _ => why.into(),
    }
}
