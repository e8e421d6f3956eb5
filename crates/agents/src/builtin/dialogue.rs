//! The loop: ask the model, carry out its calls, and go on until it has none.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::{mem, thread};

use hobble_broker::{BrokerError, Session, Stop};
use hobble_policy::{Api, Masker};
use reqwest::Client;

use super::client::{self, Answer, Asking};
use super::message::{Content, Image};
use super::network::{client_for, wait_for};
use super::tools::{self, Toolbox};
use super::transcript::{BuiltinCall, Entry, Reply, Transcript};
use super::wire::ollama_sees_images;
use super::{Meter, Model, images, meter};
use crate::question::PASSED_ON;
use crate::{AgentError, ChatUi, LiveReply, Result, failed};

const MAX_STEPS: usize = 500;
const MAX_AT_ONCE: usize = 8;
/// How often one step may have the same outcome before the model is told, and before it is stopped.
const REPEATS: (usize, usize) = (3, 5);
const STUCK: &str = "\n\n[hobble: you have now done this three times with the same result. Do something else, or \
    say what stands in your way.]";
pub(super) const CUT: &str =
    "[hobble: your reply met the output limit, and none of its calls ran. Go on in smaller steps.]";
const NOT_RUN: &str = "The user interrupted, and this call did not run.";

/// One conversation with a model. It outlasts the sessions that its turns work in.
pub struct Dialogue {
    pub(super) model: Model,
    pub meter: Arc<Meter>,
    pub(super) transcript: Transcript,
    client: Option<Client>,
    /// The size of the last request and its reply, in tokens.
    pub(super) size: u64,
    /// How many of the transcript's entries there were when the provider last refused a request's images.
    refused_images: usize,
    /// The images that go with the next prompt.
    attached: Vec<Image>,
    /// Gets its words where no user is there to see them.
    pub(super) live: Option<LiveReply>,
}

impl Dialogue {
    /// Goes on from what `file` holds.
    pub fn open(model: Model, file: Option<PathBuf>) -> Result<Self> {
        let transcript = file.map(Transcript::open).transpose()?.unwrap_or_default();
        let spent = transcript.all().iter().rev().find_map(|entry| match entry {
            Entry::Spent(spent) => Some(*spent),
            _ => None,
        });
        let meter = Meter::starting_at(spent.unwrap_or_default()).into();
        let size = meter::estimated_size(transcript.remembered());
        Ok(Self {
            model,
            meter,
            transcript,
            client: None,
            size,
            refused_images: 0,
            attached: Vec::new(),
            live: None,
        })
    }

    /// A dialogue with a fresh context, on the same budget.
    pub(super) fn for_helper(&self) -> Self {
        let (model, meter, client) = (self.model.clone(), self.meter.clone(), self.client.clone());
        Self {
            model,
            meter,
            transcript: Transcript::default(),
            client,
            size: 0,
            refused_images: 0,
            attached: Vec::new(),
            live: None,
        }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn set_model(&mut self, model: Model) {
        (self.model, self.client, self.refused_images) = (model, None, 0);
    }

    /// The runs that it has worked in, oldest first.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.transcript.all().iter().filter_map(|entry| match entry {
            Entry::Run { id } => Some(id.as_str()),
            _ => None,
        })
    }

    /// The model's last reply, or `None` if the last turn was cut short.
    pub fn last_reply(&self) -> Option<&str> {
        match self.transcript.all().iter().rfind(|e| matches!(e, Entry::Model(_) | Entry::User(_)))? {
            Entry::Model(reply) if reply.calls.is_empty() => Some(&reply.text),
            _ => None,
        }
    }

    /// Notes a run that the conversation has started, with its cost so far, and whether that is whole.
    pub fn add_run(&mut self, id: &str, (usd, is_whole): (f64, bool)) -> Result<()> {
        self.meter.add_run(usd, is_whole);
        let entries = [Entry::Run { id: id.to_owned() }, Entry::Spent(self.meter.spent())];
        entries.into_iter().try_for_each(|entry| self.transcript.add(entry, &Masker::default()))
    }

    /// Has an image of the user's go with the next prompt. The error says why no model gets it.
    pub fn attach(&mut self, bytes: &[u8], masker: &Masker) -> Result<(), String> {
        let content = images::of(bytes, masker).ok_or("This is no PNG, JPEG, GIF or WebP image.")??;
        self.attached.extend(content.images);
        Ok(())
    }

    /// Gives the model's last words. `stop` ends the turn, and leaves the session as it is.
    pub fn turn(&mut self, tools: &Toolbox, prompt: &str, stop: &Stop) -> Result<String> {
        let (session, mut outcomes, hasher) = (tools.session, HashMap::new(), RandomState::new());
        let said = Content { text: prompt.to_owned(), images: mem::take(&mut self.attached) };
        self.transcript.add(Entry::User(said), session.masker())?;
        for _ in 0..MAX_STEPS {
            let (reply, is_cut) = self.next_reply(tools, stop)?;
            self.transcript.add(Entry::Model(reply.clone()), session.masker())?;
            if reply.calls.is_empty() && !is_cut {
                return Ok(session.masker().mask(&reply.text).to_string());
            }
            let mut count = |call: Option<&BuiltinCall>, result: &Content| {
                // Building again and getting the same after each edit is work, and no loop.
                if call.is_some_and(|call| tools::has_changed_a_file(call, &result.text)) {
                    outcomes.clear();
                }
                let outcome = hasher.hash_one((
                    call.map(|call| (&call.tool, &call.input)),
                    &result.text,
                    &result.images,
                ));
                *outcomes.entry(outcome).and_modify(|count| *count += 1).or_insert(1)
            };
            let mut most = 0;
            if is_cut {
                most = count(None, &CUT.into());
                self.transcript.add(Entry::User(CUT.into()), session.masker())?;
            }
            let groups = reply.calls.chunk_by(|a, b| tools::can_overlap(a) && tools::can_overlap(b));
            for calls in groups.flat_map(|group| group.chunks(MAX_AT_ONCE)) {
                for (call, result) in calls.iter().zip(self.carry_out(tools, calls, stop)) {
                    let mut content = result?;
                    let repeats = if tools::only_waits(call) { 0 } else { count(Some(call), &content) };
                    content.text += if repeats == REPEATS.0 { STUCK } else { "" };
                    most = most.max(repeats);
                    self.transcript
                        .add(Entry::Result { call: call.id.clone(), content }, session.masker())?;
                }
            }
            if tools.has_asked() {
                return Ok(session.masker().mask(&reply.text).to_string());
            }
            if most >= REPEATS.1 && stop.reason().is_none() {
                let why =
                    format!("the model is stuck: it did the same thing {most} times, with the same result");
                return Err(failed(why));
            }
        }
        Err(failed(format!("the model took {MAX_STEPS} steps and has not finished")))
    }

    fn carry_out(&self, tools: &Toolbox, calls: &[BuiltinCall], stop: &Stop) -> Vec<Result<Content>> {
        let one = |call| match stop.reason() {
            Some(_) => Ok(NOT_RUN.into()),
            None if tools.has_asked() => Ok(PASSED_ON.into()),
            None => tools.call(call, self, stop),
        };
        if let [call] = calls {
            return vec![one(call)];
        }
        thread::scope(|scope| {
            let started = Vec::from_iter(calls.iter().map(|call| scope.spawn(move || one(call))));
            let lost = |_| Err(BrokerError::Other("a tool ended unexpectedly".into()).into());
            started.into_iter().map(|tool| tool.join().unwrap_or_else(lost)).collect()
        })
    }

    /// Gets the model's next reply, and says whether it met the output limit.
    fn next_reply(&mut self, tools: &Toolbox, stop: &Stop) -> Result<(Reply, bool)> {
        let (instructions, offered) = tools.briefing(&self.model)?;
        let live = self.live.clone();
        let ui = tools.options.ui.or(live.as_ref().map(|live| live as &dyn ChatUi));
        for is_too_long in [false, true] {
            if is_too_long || self.is_nearly_full() {
                self.compact(tools, stop)?;
            }
            let asking = Asking { instructions: &instructions, tools: &offered, entries: &[], ui };
            if let Some(reply) = self.ask_with_history(&asking, tools.session, stop)? {
                return Ok(reply);
            }
        }
        Err(self.too_small())
    }

    /// Sends what the model remembers. An image that the provider refuses would fail every later request too, so
    /// the conversation goes on without the images so far.
    fn ask_with_history(
        &mut self,
        asking: &Asking,
        session: &Session,
        stop: &Stop,
    ) -> Result<Option<(Reply, bool)>> {
        let mut entries = self.transcript.remembered().to_vec();
        let forgotten = self.transcript.all().len() - entries.len();
        let has_images = |entries: &[Entry]| entries.iter().any(|entry| !entry.images().is_empty());
        if self.model.sees_images.is_none() && self.model.provider.api == Api::Ollama && has_images(&entries)
        {
            self.model.sees_images = wait_for(stop, ollama_sees_images(&self.model))?;
        }
        images::fit(&mut entries, &self.model, self.refused_images.saturating_sub(forgotten));
        match self.ask(&Asking { entries: &entries, ..*asking }, session, stop) {
            Err(AgentError::Failed(why))
                if has_images(&entries) && why.message.to_lowercase().contains("image") =>
            {
                session.notice(&format!("{}; going on without the images", why.message))?;
                self.refused_images = self.transcript.all().len();
                self.ask_with_history(asking, session, stop)
            }
            answer => answer,
        }
    }

    /// Sends one request. `None` if the request is too long for the model.
    pub(super) fn ask(
        &mut self,
        asking: &Asking,
        session: &Session,
        stop: &Stop,
    ) -> Result<Option<(Reply, bool)>> {
        self.meter.require_room(&self.model)?;
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(client_for(&self.model.provider.url)?),
        };
        let before = self.meter.spent().tokens.input;
        let answer = client::ask((&mut self.model, client), asking, &self.meter, session, stop);
        if let Ok(Some(Answer { reply, usage, .. })) = &answer {
            self.size = self.meter.add(asking, Some(reply), *usage, &self.model);
        }
        // A request that gave no reply may have cost something too.
        if self.meter.spent().tokens.input != before {
            self.transcript.add(Entry::Spent(self.meter.spent()), session.masker())?;
        }
        Ok(answer?.map(|answer| (answer.reply, answer.is_cut)))
    }
}
