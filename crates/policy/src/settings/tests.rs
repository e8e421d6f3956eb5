use std::fs;
use std::path::PathBuf;

use super::*;
use crate::{Environment, Grant, Level, Places};

struct Home {
    folder: tempfile::TempDir,
    environment: Environment,
    places: Places,
}

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().as_os_str();
        let variables = [("HOME", root), ("HOBBLE_HOME", root), ("SITE", "env.example.com".as_ref())];
        let environment = Environment::new(variables.map(|(name, value)| (name.into(), value.into())));
        let home = Self { places: Places::new(&environment).unwrap(), environment, folder };
        files.iter().for_each(|(name, text)| home.write(name, text));
        home
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn project(&self) -> PathBuf {
        self.folder.path().into()
    }

    fn terms(&self, options: &RunOptions) -> Result<Terms, String> {
        Settings::load(&self.places, &self.environment)
            .and_then(|settings| Terms::load(&settings, &self.places, Some(&self.project()), options))
            .map_err(|error| crate::Explain::explain(&error))
    }

    fn grants(&self) -> Vec<String> {
        self.terms(&RunOptions::default()).unwrap().grants().map(Grant::to_string).collect()
    }
}

#[test]
fn variables_come_from_the_environment_and_then_the_file_beside_also_as_saved_on_windows() {
    let home = Home::with(&[
        (
            "config.toml",
            "\u{feff}version = 1\r\nhosts = ['${SITE}', 'a.${OTHER}']\r\nread = ['~/données']\r\n",
        ),
        (".env", "\u{feff}SITE=file.example.com\r\nOTHER=example.org\r\n"),
    ]);
    assert_eq!(home.grants(), ["host env.example.com", "host a.example.org", "read ~/données"]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (file, text, expected) in [
        ("config.toml", "\nhost = []", ":2: unknown key `host`"),
        ("config.toml", "\nhost = []", "did you mean `hosts`?"),
        ("config.toml", "[rules]\n\ndney = []", "did you mean `deny`?"),
        ("config.toml", "level = 'carefull'", "did you mean `careful`?"),
        ("config.toml", "hosts = ['https://example.com']", "no scheme or path"),
        ("config.toml", "\nread = ['docs']", ":2: `docs` must start with"),
        ("config.toml", "new = 1\nversion = 2", "reads only `version = 1`"),
        ("config.toml", "[runtimes.claude]\nbase_url = 'example.com'", "whole address"),
        ("config.toml", "\nhosts = ['${NOPE}']", ":2: `${NOPE}` is not set"),
        ("config.toml", "allow = ['push']", "not everywhere"),
        ("config.toml", "rules.allow = ['*']", "name of a program"),
        ("remembered.toml", "everywhere = ['install']", "not everywhere"),
        ("hobble.toml", "allow = ['deploy']", "cannot be allowed ahead"),
        ("hobble.toml", "hosts = ['${SITE}']", "cannot read `${SITE}`"),
        ("hobble.toml", "[runtimes.claude]\ncommand = '/x'", "unknown key `runtimes`"),
    ] {
        let error = Home::with(&[(file, text)]).terms(&RunOptions::default()).unwrap_err();
        assert!(error.contains(file) && error.contains(expected), "{error}");
    }
}

#[test]
fn a_project_tightens_at_once_and_loosens_only_while_it_is_trusted() {
    let text = "level = 'careful'\nhosts = ['example.com']\nrules = {deny = ['rm'], allow = ['make']}\n";
    let home = Home::with(&[("hobble.toml", text)]);
    let terms = home.terms(&RunOptions { level: Some(Level::Balanced), ..RunOptions::default() }).unwrap();
    assert_eq!((terms.level, terms.rules.deny.len(), terms.rules.allow.len()), (Level::Careful, 1, 0));
    assert_eq!(terms.untrusted, ["host example.com", "command make"]);
    assert!(home.grants().is_empty());

    let file = ProjectFile::load(&home.project()).unwrap();
    Remembered::change(&home.places, |remembered| remembered.trust(&file)).unwrap();
    assert_eq!(home.grants(), ["host example.com"]);
    home.write("hobble.toml", &text.replace(".com", ".org"));
    assert!(home.grants().is_empty());
}

#[test]
fn adding_packages_is_allowed_for_one_run_only() {
    let home = Home::with(&[]);
    let adds = |options: &RunOptions| home.terms(options).unwrap().grants().any(|g| *g == Grant::AddPackages);
    let allow =
        |grant: Grant| Remembered::change(&home.places, |r| r.allow(grant, Some(&home.project()))).unwrap();
    assert!(allow(Grant::Install).is_ok() && allow(Grant::AddPackages).is_err());
    assert_eq!(home.grants(), ["install"]);
    assert!(!adds(&RunOptions::default()));
    assert!(adds(&RunOptions { allow: vec![Grant::Install], ..RunOptions::default() }));
}
