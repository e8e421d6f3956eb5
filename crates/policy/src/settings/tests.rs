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
    let config = "\u{feff}version = 1\r\nhosts = ['${SITE}', 'a.${OTHER}']\r\nread = ['~/données']\r\n";
    let beside = "\u{feff}SITE=file.example.com\r\nOTHER=example.org\r\n";
    let home = Home::with(&[("config.toml", config), (".env", beside)]);
    assert_eq!(home.grants(), ["host env.example.com", "host a.example.org", "read ~/données"]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for line in include_str!("../cases/mistakes.txt").lines().map(|line| line.replace("\\n", "\n")) {
        let [file, text, expected] = Vec::from_iter(line.split(" | "))[..] else { panic!("{line}") };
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
