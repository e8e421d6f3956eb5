//! Which of a repository's own settings a command may write unasked. Git acts on them later, outside any sandbox,
//! so they are an allow-list: none names a program, a file that git writes, or another file of settings.

/// What a setting on the list does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitKey {
    Preference,
    /// Where another repository is.
    Address,
    /// Names a remote.
    Remote,
    /// Fixed when a repository is made.
    Format,
}

/// Each section with its names. A `*` stands for all of them.
const PREFERENCES: [(&str, &str); 27] = [
    ("advice", "*"),
    ("apply", "ignorewhitespace whitespace"),
    ("blame", "date ignorerevsfile markignoredlines"),
    ("branch", "autosetupmerge autosetuprebase description merge rebase sort"),
    ("color", "*"),
    ("commit", "cleanup verbose"),
    (
        "core",
        "abbrev autocrlf commentchar eol filemode ignorecase logallrefupdates longpaths precomposeunicode quotepath \
         safecrlf sparsecheckout sparsecheckoutcone splitindex symlinks untrackedcache \
         whitespace",
    ),
    (
        "diff",
        "algorithm colormoved context ignoresubmodules mnemonicprefix noprefix renamelimit renames submodule",
    ),
    ("extensions", "worktreeconfig"),
    ("fetch", "prune recursesubmodules"),
    ("gc", "auto autodetach"),
    ("grep", "*"),
    ("index", "sparse version"),
    ("init", "defaultbranch"),
    ("lfs", "access fetchexclude fetchinclude locksverify repositoryformatversion"),
    ("log", "date decorate follow"),
    ("maintenance", "auto"),
    ("merge", "autostash conflictstyle ff renames renormalize"),
    ("pull", "ff rebase"),
    ("push", "autosetupremote"),
    ("rebase", "autosquash autostash updaterefs"),
    ("remote", "fetch prune tagopt"),
    ("rerere", "autoupdate enabled"),
    ("status", "*"),
    ("submodule", "active branch fetchrecursesubmodules ignore recurse shallow"),
    ("tag", "sort"),
    ("user", "email name useconfigonly"),
];

/// What `git lfs install` sets.
const LFS_FILTER: [(&str, &str); 6] = [
    ("clean", "git-lfs clean -- %f"),
    ("process", "git-lfs filter-process"),
    ("process", "git-lfs filter-process --skip"),
    ("required", "true"),
    ("smudge", "git-lfs smudge -- %f"),
    ("smudge", "git-lfs smudge --skip -- %f"),
];

impl GitKey {
    /// `None` if it is not on the list. `key` is spelled as for `git config`.
    pub fn of(key: &str, value: &str) -> Option<Self> {
        let key = key.to_ascii_lowercase();
        let (section, name) = (key.split_once('.')?.0, key.rsplit_once('.')?.1);
        let is_preference = |&(listed, names): &(&str, &str)| {
            listed == section && names.split(' ').any(|listed| listed == name || listed == "*")
        };
        match (section, name) {
            ("remote" | "submodule", "url") => Some(Self::Address),
            ("branch", "remote") => Some(Self::Remote),
            ("core", "repositoryformatversion") => ["0", "1"].contains(&value).then_some(Self::Preference),
            ("core", "bare" | "worktree")
            | ("extensions", "objectformat" | "refstorage")
            | ("remote", "mirror" | "partialclonefilter" | "promisor") => Some(Self::Format),
            ("submodule", "update") => (!value.starts_with('!')).then_some(Self::Preference),
            ("filter", _) => LFS_FILTER.contains(&(name, value)).then_some(Self::Preference),
            _ => PREFERENCES.iter().any(is_preference).then_some(Self::Preference),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_names_a_program_is_on_the_list() {
        for (setting, expected) in [
            ("Core.sparseCheckout=true", Some(GitKey::Preference)),
            ("filter.lfs.process=git-lfs filter-process", Some(GitKey::Preference)),
            ("submodule.vendor/a.b.update=rebase", Some(GitKey::Preference)),
            ("remote.origin.url=../a", Some(GitKey::Address)),
            ("filter.lfs.process=git-lfs filter-process; ./run", None),
            ("submodule.a.update=!./run", None),
            ("core.hooksPath=.husky", None),
            ("diff.a.textconv=./run", None),
            ("lfs.customtransfer.a.path=./run", None),
            ("remote.origin.uploadpack=./run", None),
            ("remote.origin.pushurl=../a", None),
            ("branch.a.mergeoptions=-s run", None),
            ("include.path=more", None),
            ("alias.name=!./run", None),
            ("core.repositoryformatversion=9", None),
            ("user=a", None),
        ] {
            let (key, value) = setting.split_once('=').unwrap();
            assert_eq!(GitKey::of(key, value), expected, "{setting}");
        }
    }
}
