use std::os::unix::fs::symlink;

use super::*;

#[test]
fn secrets_are_found_everywhere() {
    let project = Project::with(&[".env.example", "public.pem", "python/.env/pyvenv.cfg"]);
    project.write(".env", "API_KEY=first-value\r\nPORT=3000\r\n");
    project.write(".git/moved/.env", "");
    project.write("config/local", "TOKEN=second-value");
    project.write("node_modules/moved/.env", "TOKEN=in-a-dependency");
    project.write("private.pem", "-----BEGIN PRIVATE KEY-----");
    project.write("../outside/.env", "TOKEN=outside-value");
    for (link, target) in [
        (".env.local", "config/local"),
        (".env.outside", "../outside/.env"),
        (".env.dangling", "missing"),
        (".env.folder", "python"),
        ("linked.pem", "public.pem"),
        ("outside", "../outside"),
    ] {
        symlink(target, project.path(link)).unwrap();
    }
    let secrets = project.workspace.secrets().unwrap();
    let hidden = [".env", ".git/moved/.env", "config/local", "node_modules/moved/.env", "private.pem"];
    assert_eq!(secrets.hidden, hidden.map(|path| project.path(path)));
    assert_eq!(Vec::from_iter(secrets.values.values().flatten()), ["first-value", "second-value"]);
}

#[test]
fn a_folder_that_cannot_be_listed_is_hidden_whole() {
    let project = Project::with(&["closed/.env"]);
    chmod(&project.path("closed"), 0o100);
    // Root lists everything.
    let expected = if fs::read_dir(project.path("closed")).is_ok() { "closed/.env" } else { "closed" };
    assert_eq!(project.workspace.secrets().unwrap().hidden, [project.path(expected)]);
}
