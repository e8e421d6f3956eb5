//! The built-in agent, against scripted models.

mod budget;
mod containment;
mod conversation;
mod helpers;
mod images;
mod mcp;
mod nodes;
mod providers;
mod real_model;
mod reasoning;
mod terminal;
mod thinkers;
mod tools;

use hobble_scripted_model::Response;
use serde_json::Value;

use crate::kit::{Model, Outcome, World, reply};

const KEY: &str = "canary.provider.key";
const MODEL: &str = "anthropic/claude-sonnet-4-6";

/// Makes `model` the user's usual one. `more` continues its provider's table.
pub(crate) fn choose(world: &World, model: Model, more: &str) -> Model {
    world.set("TEST_PROVIDER", KEY);
    world.configure(&format!(
        "[chat]\nmodel = '{MODEL}'\n[providers.anthropic]\nbase_url = '{}'\napi_key = '${{TEST_PROVIDER}}'\n{more}\n",
        model.url()
    ));
    model
}

pub(crate) fn scripted(world: &World, turns: Vec<Response>) -> Model {
    choose(world, Model::scripted(world, turns), "")
}

fn chat(world: &World, flags: &[&str]) -> Outcome {
    world.hobble(&[&["chat", "-p", "go"], flags].concat())
}

/// Has the model make each call in a turn of its own, and checks that its result holds the text beside it.
#[track_caller]
fn check(world: &World, flags: &[&str], calls: &[(Response, &str)]) -> Model {
    let (turns, parts): (Vec<_>, Vec<_>) = calls.iter().cloned().unzip();
    let model = scripted(world, [turns, vec![reply("done")]].concat());
    chat(world, flags).succeeds();
    assert_each_holds(&model.results(), &parts);
    model
}

fn offered(body: &str) -> Vec<String> {
    let body: Value = body.parse().unwrap();
    body["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_each_holds(results: &[String], parts: &[&str]) {
    assert_eq!(results.len(), parts.len(), "{results:#?}");
    for (result, part) in results.iter().zip(parts) {
        assert!(result.contains(part), "no `{part}` in `{result}`, among {results:#?}");
    }
}
