//! The page's files. They hold nothing of any run, and are all that is served without a sign-in.

use axum::response::Response;

use crate::response::with_type;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "calls.js",
    "changes.js",
    "confirm.js",
    "devices.css",
    "devices.js",
    "diff-lines.js",
    "diff-syntax.js",
    "diff-texts.js",
    "diff.js",
    "dom.js",
    "feed.js",
    "files.js",
    "focus.js",
    "graph.js",
    "home.css",
    "home.js",
    "icon.svg",
    "inbox.js",
    "index.html",
    "layout.js",
    "markdown.js",
    "navigation.js",
    "new-task.js",
    "node.js",
    "review-comments.js",
    "review-draft.js",
    "review.css",
    "review.js",
    "resume.js",
    "run.css",
    "run.js",
    "runs.js",
    "state.js",
    "storage.js",
    "style.css",
    "task-actions.js",
    "task.css",
    "task.js",
    "timeline.js",
    "undo.js",
    "words.js"
];

pub(crate) fn find(wanted: &str) -> Option<Response> {
    let (name, body) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let kind = match name.rsplit('.').next()? {
        "js" => "text/javascript",
        "css" => "text/css",
        "svg" => "image/svg+xml",
        _ => "text/html",
    };
    Some(with_type(kind, *body))
}
