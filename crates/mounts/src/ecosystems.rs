//! All that hobble knows of each ecosystem: where its toolchains lie, its caches, its settings and its logins.
//!
//! A list is a text of words, and a path counts from HOME. A toolchain that is not here still runs if PATH leads
//! to it. The logins that lie directly in HOME are in `hobble_policy::paths`, since the guard needs them too.

use hobble_sandbox::CacheKind::{self, Downloads, Packages, Programs, Results};

use crate::formats::Format::{self, GradleScript, Ini, Json, Toml, Xml, Yaml, Yarnrc};
use Move::{Folder, Setting, Variable};

pub(crate) struct Ecosystem {
    /// Folders of toolchains, which are shown whole. The folders around them often hold a login. A last `/*` says
    /// that each entry is an installation.
    pub(crate) homes: &'static str,
    /// Variables that name such a folder.
    pub(crate) home_variables: &'static str,
    /// Files that show the folder around a `bin` to be such a folder.
    pub(crate) marks: &'static str,
    /// Where an installation or a cache holds further installations.
    pub(crate) nested: &'static str,
    /// What may hold a login, from the top of any installation or cache. A `*` is any text in one name.
    pub(crate) logins: &'static str,
    /// Files at that top which are only named like secret ones.
    pub(crate) public_files: &'static str,
    /// The ways in which the user can have moved a file or folder. Of those that apply, the first counts.
    pub(crate) moves: &'static [(&'static str, Move)],
    pub(crate) caches: &'static [CacheSpec],
    pub(crate) settings: &'static [SettingsFile],
    /// Variables that are passed on, in either case, less the logins in their addresses. A `*` is any text.
    pub(crate) variables: &'static str,
    pub(crate) packages: Packaging,
}

/// How to foresee where a project's packages come from.
pub(crate) struct Packaging {
    /// Files that show a project to use this ecosystem.
    pub(crate) files: &'static str,
    /// What stands before a package's address in those files, in lower case and with only the letters. Other
    /// addresses there are of home pages and sponsors.
    pub(crate) keys: &'static str,
    /// A command that prints the addresses that the package manager has built in.
    pub(crate) ask: &'static [&'static str],
    /// Whether installing is a step of its own, which needs a yes.
    pub(crate) needs_install: bool,
}

const fn installed(files: &'static str, keys: &'static str) -> Packaging {
    Packaging { files, keys, ask: &[], needs_install: true }
}

const fn fetched(files: &'static str, keys: &'static str) -> Packaging {
    Packaging { needs_install: false, ..installed(files, keys) }
}

pub(crate) enum Move {
    Variable(&'static str),
    /// A key in one of the user's files.
    Setting(&'static str, Format, &'static str),
    /// Another place, if it exists.
    Folder(&'static str),
}

pub(crate) struct CacheSpec {
    /// That of the project's folder for it.
    pub(crate) name: &'static str,
    pub(crate) at: &'static str,
    pub(crate) kind: CacheKind,
    /// For a cache whose path ends up in what is built from it. It stays where the user has it, and this variable
    /// says where.
    pub(crate) named_by: Option<&'static str>,
    pub(crate) when: When,
    /// False where the user's may hold logins that cannot be picked out.
    pub(crate) starts_from_users: bool,
    /// The files in which it notes the address of each download. If one holds a login, the user's is not used.
    pub(crate) index: Option<&'static str>,
    /// False where it is known to note no mirror's address, so that a login in that cannot be in it.
    pub(crate) notes_mirrors: bool,
    /// For one in which packages are upgraded and uninstalled: the folders that each install changes.
    pub(crate) installs: Option<&'static str>,
    /// False where its locks work only between processes on one network, so that no two sandboxes may share a folder.
    pub(crate) has_file_locks: bool,
}

pub(crate) enum When {
    Always,
    UserHasIt,
    ProjectHas(&'static str),
}

/// A file of the user's that holds both mirrors and logins. Commands get a new one with only `keys`.
pub(crate) struct SettingsFile {
    pub(crate) at: &'static str,
    /// Other files that the tool reads before that one. A path that starts with `~` cannot be moved.
    pub(crate) after: &'static str,
    pub(crate) format: Format,
    /// Paths of keys, joined by `/`. A `*` is any text in one key, and a last `**` is all that lies beneath.
    pub(crate) keys: &'static str,
}

/// The words of one list, of all ecosystems.
pub(crate) fn all(list: fn(&Ecosystem) -> &'static str) -> impl Iterator<Item = &'static str> {
    ECOSYSTEMS.iter().map(list).flat_map(str::split_whitespace)
}

/// Whether `text` fits a pattern with at most one `*`.
pub(crate) fn fits(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => text == pattern,
    }
}

const NOTHING: Ecosystem = Ecosystem {
    homes: "",
    home_variables: "",
    marks: "",
    nested: "",
    logins: "",
    public_files: "",
    moves: &[],
    caches: &[],
    settings: &[],
    variables: "",
    packages: fetched("", ""),
};

const ASK_PIP: &str = "from pip._internal.models.index import PyPI as p; print(p.simple_url, 'https://' + p.file_storage_domain)";

const fn cache(name: &'static str, at: &'static str, kind: CacheKind) -> CacheSpec {
    CacheSpec {
        name,
        at,
        kind,
        named_by: None,
        when: When::Always,
        starts_from_users: true,
        index: None,
        notes_mirrors: true,
        installs: None,
        has_file_locks: true,
    }
}

const fn gems(name: &'static str, at: &'static str) -> CacheSpec {
    CacheSpec { installs: Some("specifications */specifications"), ..cache(name, at, Programs) }
}

const fn file(at: &'static str, format: Format, keys: &'static str) -> SettingsFile {
    SettingsFile { at, after: "", format, keys }
}

pub(crate) const CARGO_REGISTRY: &str = ".cargo/registry";
pub(crate) const PNPM_STORE: &str = ".local/share/pnpm/store";
pub(crate) const PNPM_RC: &str = ".config/pnpm/rc";
pub(crate) const PNPM_YAML: &str = ".config/pnpm/config.yaml";

const NPM_KEYS: &str = "@*:registry audit audit-level auto-install-peers before cafile engine-strict fetch-retries \
    fetch-timeout fund ignore-engines ignore-scripts include install-links install-strategy legacy-peer-deps \
    lockfile-version loglevel min-release-age minimum-release-age node-linker offline omit package-lock prefer-dedupe \
    prefer-offline progress registry resolution-mode save save-exact save-prefix shamefully-hoist strict-peer-* strict-ssl";
const GO_SETTINGS: &str = "AR CC CGO_*FLAGS CGO_ENABLED CXX FC GO111MODULE GO386 GOAMD64 GOARCH GOARM GOARM64 GOBIN \
    GODEBUG GOEXPERIMENT GOFIPS140 GOFLAGS GOINSECURE GONOPROXY GONOSUMDB GOOS GOPRIVATE GOPROXY GOSUMDB GOTOOLCHAIN \
    GOVCS GOWORK PKG_CONFIG";
const BUNDLER_SETTINGS: &str =
    "BUNDLE_FROZEN BUNDLE_GEMFILE BUNDLE_JOBS BUNDLE_MIRROR__* BUNDLE_PATH BUNDLE_SSL_CA_CERT BUNDLE_WITHOUT";
pub(crate) const MAVEN_KEYS: &str = "activeProfiles/* mirrors/mirror/* offline pluginGroups/* profiles/profile/id \
    profiles/profile/activation/activeByDefault profiles/profile/activation/jdk profiles/profile/repositories/** \
    profiles/profile/pluginRepositories/**";

pub(crate) const ECOSYSTEMS: &[Ecosystem] = &[
    // Rust
    Ecosystem {
        homes: ".cargo/bin .rustup",
        home_variables: "RUSTUP_HOME",
        moves: &[(".cargo", Variable("CARGO_HOME")), (".cache/sccache", Variable("SCCACHE_DIR"))],
        caches: &[
            cache("cargo", CARGO_REGISTRY, Packages),
            cache("cargo-git", ".cargo/git", Packages),
            CacheSpec { when: When::UserHasIt, ..cache("sccache", ".cache/sccache", Results) },
        ],
        settings: &[SettingsFile {
            at: ".cargo/config.toml",
            after: ".cargo/config",
            format: Toml,
            keys: "http/cainfo http/check-revoke http/multiplexing http/timeout net/git-fetch-with-cli net/retry \
                registries/*/index registries/*/protocol registry/default source/**",
        }],
        variables: "CARGO_NET_GIT_FETCH_WITH_CLI CARGO_REGISTRIES_*_INDEX CARGO_REGISTRIES_*_PROTOCOL \
            CARGO_REGISTRY_DEFAULT RUSTFLAGS RUSTUP_AUTO_INSTALL RUSTUP_TOOLCHAIN RUST_BACKTRACE RUST_LOG",
        packages: fetched("Cargo.lock Cargo.toml", "source sourcesparse"),
        ..NOTHING
    },
    // Python: pip, uv and Poetry
    Ecosystem {
        homes: ".local/bin .local/lib .local/share/pipx .local/share/uv/python/* .local/share/uv/tools/* .pyenv",
        home_variables: "PYENV_ROOT VIRTUAL_ENV",
        nested: "venvs/* versions/* virtualenvs/*",
        logins: "pip.conf pipx_metadata.json uv-receipt.toml",
        moves: &[
            (".cache/pip", Variable("PIP_CACHE_DIR")),
            (".cache/uv", Variable("UV_CACHE_DIR")),
            (".config/pip/pip.conf", Variable("PIP_CONFIG_FILE")),
            (".config/uv/uv.toml", Variable("UV_CONFIG_FILE")),
        ],
        caches: &[
            cache("pip", ".cache/pip", Downloads),
            CacheSpec { named_by: Some("UV_CACHE_DIR"), ..cache("uv", ".cache/uv", Downloads) },
            CacheSpec {
                named_by: Some("POETRY_CACHE_DIR"),
                when: When::ProjectHas("poetry.lock"),
                installs: Some("virtualenvs/*/lib/*/site-packages"),
                ..cache("poetry", ".cache/pypoetry", Programs)
            },
        ],
        settings: &[
            SettingsFile {
                at: ".config/pip/pip.conf",
                after: "/etc/pip.conf .pip/pip.conf ~/.config/pip/pip.conf",
                format: Ini,
                keys: "cert disable-pip-version-check extra-index-url find-links index-url no-binary no-build-isolation \
                    no-index only-binary pre prefer-binary require-hashes require-virtualenv retries timeout trusted-host",
            },
            SettingsFile {
                at: ".config/uv/uv.toml",
                after: "/etc/uv/uv.toml",
                format: Toml,
                keys: "allow-insecure-host exclude-newer extra-index-url index/** index-strategy index-url \
                    native-tls pip/extra-index-url pip/index-url system-certs",
            },
        ],
        variables: "PIP_*INDEX_URL PIP_*TIMEOUT PIP_DISABLE_PIP_VERSION_CHECK PIP_FIND_LINKS PIP_NO_INDEX \
            PIP_TRUSTED_HOST PYENV_VERSION PYTHONDONTWRITEBYTECODE PYTHONPATH PYTHONUNBUFFERED UV_*INDEX \
            UV_*INDEX_URL UV_INDEX_STRATEGY UV_NATIVE_TLS UV_SYSTEM_CERTS",
        packages: Packaging {
            ask: &["python3", "-I", "-c", ASK_PIP],
            ..installed(
                "Pipfile.lock pdm.lock poetry.lock pylock.toml pyproject.toml requirements*.txt uv.lock",
                "registry url",
            )
        },
        ..NOTHING
    },
    // conda and mamba
    Ecosystem {
        homes: ".conda/envs/*",
        home_variables: "CONDA_PREFIX MAMBA_ROOT_PREFIX",
        marks: "conda-meta",
        nested: "envs/*",
        logins: ".condarc .mambarc condarc condarc.d conda-meta/history conda-meta/state pkgs/urls pkgs/urls.txt",
        moves: &[(".condarc", Variable("CONDARC"))],
        // Each lists the addresses of its downloads, tokens included. conda reads its installation's own by itself.
        caches: &[
            CacheSpec { starts_from_users: false, ..cache("conda", ".conda/pkgs", Downloads) },
            CacheSpec { starts_from_users: false, ..cache("mamba", ".mamba/pkgs", Downloads) },
        ],
        settings: &[SettingsFile {
            at: ".condarc",
            after: "/etc/conda/.condarc .config/conda/.condarc .conda/.condarc",
            format: Yaml,
            keys: "channel_alias channel_priority channels custom_channels/* default_channels solver ssl_verify",
        }],
        variables: "CONDA_CHANNELS CONDA_CHANNEL_ALIAS CONDA_DEFAULT_ENV CONDA_EXE CONDA_SHLVL MAMBA_EXE",
        packages: installed("conda-lock.yml environment.yml pixi.lock", "conda url"),
        ..NOTHING
    },
    // Node.js: npm and Corepack, and the browsers that tests drive
    Ecosystem {
        homes: ".deno/bin .local/share/fnm .npm-global/bin .npm-global/lib .nvm .volta",
        home_variables: "FNM_DIR NVM_DIR VOLTA_HOME",
        nested: "node-versions/*/installation tools/image/node/* versions/node/*",
        logins: ".npmrc etc/npmrc",
        moves: &[
            (".npmrc", Variable("NPM_CONFIG_USERCONFIG")),
            (".npm", Variable("NPM_CONFIG_CACHE")),
            (".npm", Setting(".npmrc", Ini, "cache")),
            (".cache/node/corepack", Variable("COREPACK_HOME")),
            (".cache/ms-playwright", Variable("PLAYWRIGHT_BROWSERS_PATH")),
        ],
        caches: &[
            CacheSpec { index: Some("index-v5/*/*/*"), ..cache("npm", ".npm/_cacache", Downloads) },
            cache("corepack", ".cache/node/corepack", Programs),
            cache("node-gyp", ".cache/node-gyp", Programs),
            cache("playwright", ".cache/ms-playwright", Programs),
            cache("puppeteer", ".cache/puppeteer", Programs),
        ],
        settings: &[SettingsFile {
            at: ".npmrc",
            after: "/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc",
            format: Ini,
            keys: NPM_KEYS,
        }],
        variables: "COREPACK_NPM_REGISTRY NPM_CONFIG_*REGISTRY",
        packages: Packaging {
            ask: &["npm", "config", "get", "registry", "--no-update-notifier"],
            ..installed("npm-shrinkwrap.json package-lock.json package.json", "resolved")
        },
        ..NOTHING
    },
    // pnpm, which has its settings in `rc` up to version 10
    Ecosystem {
        homes: ".local/share/pnpm",
        moves: &[
            (PNPM_STORE, Variable("PNPM_CONFIG_STORE_DIR")),
            (PNPM_STORE, Variable("NPM_CONFIG_STORE_DIR")),
            (PNPM_STORE, Setting(PNPM_YAML, Yaml, "storeDir")),
            (PNPM_STORE, Setting(".npmrc", Ini, "store-dir")),
            (PNPM_STORE, Setting(PNPM_RC, Ini, "store-dir")),
            (".local/share/pnpm", Variable("PNPM_HOME")),
        ],
        caches: &[cache("pnpm", PNPM_STORE, Downloads), cache("pnpm-metadata", ".cache/pnpm", Downloads)],
        settings: &[
            file(PNPM_RC, Ini, NPM_KEYS),
            file(
                PNPM_YAML,
                Yaml,
                "ignoreScripts minimumReleaseAge nodeLinker registries/* registry strictSsl",
            ),
        ],
        variables: "PNPM_CONFIG_*REGISTRY",
        packages: installed("pnpm-lock.yaml", "tarball"),
        ..NOTHING
    },
    // Yarn
    Ecosystem {
        homes: ".config/yarn/global/node_modules",
        moves: &[(".cache/yarn", Variable("YARN_CACHE_FOLDER"))],
        caches: &[
            cache("yarn", ".cache/yarn", Downloads),
            cache("yarn-berry", ".yarn/berry/cache", Downloads),
            cache("yarn-berry-metadata", ".yarn/berry/metadata", Downloads),
        ],
        settings: &[
            file(".yarnrc", Yarnrc, NPM_KEYS),
            file(
                ".yarnrc.yml",
                Yaml,
                "enableGlobalCache enableScripts enableStrictSsl enableTelemetry httpsCaFilePath nodeLinker \
                npmMinimalAgeGate npmRegistryServer npmScopes/*/npmRegistryServer unsafeHttpWhitelist",
            ),
        ],
        variables: "YARN_NPM_REGISTRY_SERVER YARN_REGISTRY",
        packages: installed("yarn.lock", "resolved"),
        ..NOTHING
    },
    // Bun
    Ecosystem {
        homes: ".bun/bin",
        moves: &[
            (".bun/install/cache", Variable("BUN_INSTALL_CACHE_DIR")),
            (".bun", Variable("BUN_INSTALL")),
        ],
        caches: &[CacheSpec {
            named_by: Some("BUN_INSTALL_CACHE_DIR"),
            ..cache("bun", ".bun/install/cache", Downloads)
        }],
        settings: &[SettingsFile {
            at: ".bunfig.toml",
            after: ".config/.bunfig.toml",
            format: Toml,
            keys: "install/cafile install/linker install/minimumReleaseAge install/registry install/registry/url \
                install/scopes/* install/scopes/*/url",
        }],
        variables: "BUN_CONFIG_REGISTRY",
        packages: installed("bun.lock", ""),
        ..NOTHING
    },
    // Go
    Ecosystem {
        homes: "go/bin",
        home_variables: "GOROOT",
        marks: "pkg/tool/darwin_* pkg/tool/linux_*",
        public_files: "go.env",
        moves: &[
            (".config/go/env", Variable("GOENV")),
            (".cache/go-build", Variable("GOCACHE")),
            (".cache/go-build", Setting(".config/go/env", Ini, "GOCACHE")),
            ("go/pkg/mod", Variable("GOMODCACHE")),
            ("go/pkg/mod", Setting(".config/go/env", Ini, "GOMODCACHE")),
            ("go", Variable("GOPATH")),
            ("go", Setting(".config/go/env", Ini, "GOPATH")),
        ],
        caches: &[
            CacheSpec {
                named_by: Some("GOMODCACHE"),
                notes_mirrors: false,
                ..cache("go-modules", "go/pkg/mod", Packages)
            },
            cache("go-build", ".cache/go-build", Results),
        ],
        settings: &[file(".config/go/env", Ini, GO_SETTINGS)],
        variables: GO_SETTINGS,
        packages: Packaging { ask: &["go", "env", "GOPROXY"], ..fetched("go.sum", "") },
        ..NOTHING
    },
    // Java and Maven
    Ecosystem {
        homes: ".jdks/* .sdkman",
        home_variables: "ANDROID_HOME JAVA_HOME",
        marks: "lib/jvm.cfg",
        nested: "candidates/*/* dists/*/* dists/*/*/*",
        logins: "conf/settings.xml",
        moves: &[(".m2/repository", Setting(".m2/settings.xml", Xml, "localRepository"))],
        caches: &[
            cache("maven", ".m2/repository", Packages),
            cache("maven-wrapper", ".m2/wrapper", Programs),
        ],
        settings: &[
            file(".m2/settings.xml", Xml, MAVEN_KEYS),
            file("/etc/maven/settings.xml", Xml, MAVEN_KEYS),
        ],
        packages: fetched("pom.xml", ""),
        ..NOTHING
    },
    // Gradle
    Ecosystem {
        logins: "gradle.properties init.d/*.gradle init.d/*.kts",
        moves: &[(".gradle", Variable("GRADLE_USER_HOME"))],
        caches: &[
            // The user's init scripts are compiled into it.
            CacheSpec {
                starts_from_users: false,
                has_file_locks: false,
                ..cache("gradle", ".gradle/caches", Results)
            },
            CacheSpec {
                has_file_locks: false,
                ..cache("gradle-modules", ".gradle/caches/modules-2", Downloads)
            },
            cache("gradle-jdks", ".gradle/jdks", Programs),
            cache("gradle-wrapper", ".gradle/wrapper", Programs),
        ],
        settings: &[
            file(
                ".gradle/gradle.properties",
                Ini,
                "org.gradle.caching org.gradle.configuration-cache org.gradle.daemon org.gradle.java.home \
                org.gradle.parallel org.gradle.workers.max",
            ),
            file(".gradle/init.gradle", GradleScript, ""),
            file(".gradle/init.gradle.kts", GradleScript, ""),
            file(".gradle/init.d/*.gradle", GradleScript, ""),
            file(".gradle/init.d/*.gradle.kts", GradleScript, ""),
        ],
        packages: fetched("build.gradle build.gradle.kts", ""),
        ..NOTHING
    },
    // Ruby
    Ecosystem {
        homes: ".rbenv .rubies/* .rvm",
        home_variables: "RBENV_ROOT",
        nested: "*.0 gems/ruby-* lib/ruby/gems/* rubies/*",
        logins: "bundler/gems/*/.git/config cache/bundler/git/*/config etc/gemrc vars",
        moves: &[(".gem/home", Variable("GEM_HOME")), (".bundle/config", Variable("BUNDLE_USER_CONFIG"))],
        caches: &[
            // RubyGems takes `~/.gem` if that exists, so it must not be made.
            CacheSpec { when: When::UserHasIt, ..gems("gems-old", ".gem/ruby") },
            CacheSpec { named_by: Some("GEM_HOME"), when: When::UserHasIt, ..gems("gem-home", ".gem/home") },
            gems("gems", ".local/share/gem/ruby"),
            cache("bundler", ".bundle/cache/compact_index", Downloads),
        ],
        settings: &[
            file(".gemrc", Yaml, ":sources :ssl_ca_cert"),
            file(".bundle/config", Yaml, BUNDLER_SETTINGS),
        ],
        variables: "BUNDLE_FROZEN BUNDLE_GEMFILE BUNDLE_JOBS BUNDLE_MIRROR__* BUNDLE_PATH BUNDLE_WITHOUT GEM_HOME \
            GEM_PATH RBENV_VERSION",
        packages: installed("Gemfile.lock", "remote"),
        ..NOTHING
    },
    // PHP and Composer, which uses `~/.composer` inside
    Ecosystem {
        homes: ".config/herd-lite/bin .phpenv",
        moves: &[
            (".composer/cache", Variable("COMPOSER_CACHE_DIR")),
            (".composer/cache", Folder(".cache/composer")),
            (".composer", Variable("COMPOSER_HOME")),
            (".composer", Folder(".config/composer")),
        ],
        caches: &[
            cache("composer", ".composer/cache/files", Downloads),
            cache("composer-metadata", ".composer/cache/repo", Downloads),
        ],
        settings: &[file(
            ".composer/config.json",
            Json,
            "config/cafile config/process-timeout config/secure-http repositories/name repositories/packagist* \
            repositories/type repositories/url repositories/*/type repositories/*/url",
        )],
        variables: "COMPOSER_MEMORY_LIMIT XDEBUG_MODE",
        packages: installed("composer.lock", "typezipurl"),
        ..NOTHING
    },
    // .NET
    Ecosystem {
        homes: ".dotnet",
        home_variables: "DOTNET_ROOT",
        marks: "host/fxr",
        logins: "corefx",
        moves: &[
            (".nuget/packages", Variable("NUGET_PACKAGES")),
            (".nuget/NuGet/NuGet.Config", Folder(".nuget/NuGet/nuget.config")),
        ],
        caches: &[CacheSpec {
            named_by: Some("NUGET_PACKAGES"),
            ..cache("nuget", ".nuget/packages", Packages)
        }],
        settings: &[file(
            ".nuget/NuGet/NuGet.Config",
            Xml,
            "disabledPackageSources/* packageSourceMapping/** packageSources/*",
        )],
        variables: "DOTNET_CLI_TELEMETRY_OPTOUT DOTNET_NOLOGO DOTNET_ROLL_FORWARD DOTNET_SYSTEM_GLOBALIZATION_INVARIANT",
        packages: fetched("*.csproj *.sln", ""),
        ..NOTHING
    },
    // C and C++, with ccache
    Ecosystem {
        logins: "ccache.conf",
        moves: &[(".cache/ccache", Variable("CCACHE_DIR")), (".cache/ccache", Folder(".ccache"))],
        caches: &[cache("ccache", ".cache/ccache", Results)],
        settings: &[SettingsFile {
            at: ".config/ccache/ccache.conf",
            after: "/etc/ccache.conf .cache/ccache/ccache.conf",
            format: Ini,
            keys: "base-dir compiler-check compression depend-mode direct-mode hash-dir max-size sloppiness",
        }],
        variables: "AR CC CCACHE_BASEDIR CCACHE_SLOPPINESS CFLAGS CMAKE_*_COMPILER_LAUNCHER CMAKE_GENERATOR \
            CMAKE_PREFIX_PATH CPPFLAGS CXX CXXFLAGS LDFLAGS PKG_CONFIG_PATH",
        ..NOTHING
    },
    // pre-commit
    Ecosystem {
        // It keeps the unstaged changes of each repository that it has run in.
        logins: "patch1* pre-commit.log",
        moves: &[(".cache/pre-commit", Variable("PRE_COMMIT_HOME"))],
        caches: &[CacheSpec {
            named_by: Some("PRE_COMMIT_HOME"),
            when: When::ProjectHas(".pre-commit-config.yaml"),
            index: Some("db.db"),
            ..cache("pre-commit", ".cache/pre-commit", Programs)
        }],
        ..NOTHING
    },
    // asdf, mise and Nix
    Ecosystem {
        homes: ".asdf .local/share/mise .nix-profile .tool-versions",
        home_variables: "ASDF_DATA_DIR MISE_DATA_DIR",
        nested: "installs/*/* installs/maven/*/*",
        settings: &[file(".config/mise/config.toml", Toml, "tools/* tools/*/version")],
        ..NOTHING
    },
    // The folders of the XDG specification, which come last since each tool's own variables outweigh them
    Ecosystem {
        moves: &[
            (".cache", Variable("XDG_CACHE_HOME")),
            (".config", Variable("XDG_CONFIG_HOME")),
            (".local/share", Variable("XDG_DATA_HOME")),
        ],
        ..NOTHING
    },
];
