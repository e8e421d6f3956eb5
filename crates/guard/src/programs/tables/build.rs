//! The package managers and build tools of Rust, Go, Java, Ruby, .NET, C, PHP and Elixir.

use crate::effect::Deed::{Database, Deploy, Install, InstallDeclared, InstallOutside, Migrate, ShowLogin};
use crate::effect::Touch;
use crate::programs::Role::*;
use crate::programs::{Row, does, row, unseen};

/// Options that change neither which packages are installed nor where they come from.
const PLAIN: &str = "-q -v -x -n --quiet --verbose --locked --frozen --offline --locked-mode --local --deployment \
    --no-dev --no-interaction --no-progress --no-scripts --prefer-dist";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("cargo").options(&[("-C", Folder), ("--color --config -Z", Text)]),
    unseen("cargo build|b|check|c|test|t|run|r|clippy|doc|bench|clean").options(&[("--target-dir", Alter)]),
    unseen("cargo new|init").operands(&[Create]).options(&[("--name --edition --vcs", Text)]),
    unseen("cargo add|update|install|publish").when("--list --dry-run"),
    row("cargo fetch").only(PLAIN).does(InstallDeclared),
    row("cargo add|remove|rm|update|fetch").does(Install),
    row("cargo install|uninstall|binstall").does(InstallOutside),
    row("cargo publish|yank|owner|login|release").does(Deploy),
    row("rustup install|default").given(1).does(InstallOutside),
    row("rustup update").does(InstallOutside),
    row("rustup toolchain|component|target|self install|add|remove|uninstall|update").does(InstallOutside),
    unseen("rustup run").operands(&[Text, Command]),

    unseen("go").single_dash().options(&[("-C", Folder)]),
    unseen("go build|test|vet").single_dash().options(&[("-o -coverprofile", Alter), ("-run -bench -tags -ldflags", Text), ("-exec -toolexec", Helper)]),
    unseen("go env").single_dash().when("-w -u").touches(Touch::Write, "~/.config/go/env"),
    row("go mod download").bare().only(PLAIN).does(InstallDeclared),
    row("go mod download").does(Install),
    row("go run").naming("*/*@*").does(Install),
    row("go get").does(Install),
    row("go install").does(InstallOutside),
    row("gofmt|goimports|gofumpt").when("-w").operands(&[Alter]).options(&[("-r -local", Text)]),
    row("gofmt|goimports|gofumpt").operands(&[Read]),
    unseen("goreleaser release").when("--snapshot"),
    row("goreleaser release").does(Deploy),

    does(Deploy, "mvn|mvnw").naming("deploy deploy:* *:deploy release:* jib:build *:publish docker:push").single_dash().options(&[("-pl -rf -P --projects --resume-from", Text)]),
    does(Database, "mvn|mvnw").naming("flyway:* liquibase:*"),
    does(Install, "mvn|mvnw").naming("dependency:get"),
    does(InstallDeclared, "mvn|mvnw dependency:resolve|dependency:go-offline").bare().only("-q -B"),
    does(Deploy, "gradle|gradlew|sbt").naming("publish publish*Repository publishPlugins publishSigned publishToSonatype publish*MavenCentral publish*Bundle closeAndRelease* *:publish *:publish*Repository *:publishToSonatype *:publish*MavenCentral deploy *:deploy uploadArchives jib *:jib").options(&[("-x --exclude-task --tests", Text)]),
    does(Database, "gradle|gradlew").naming("flyway* *:flyway*"),
    row("sdk install|uninstall").does(InstallOutside),

    row("bundle|bundler").bare().only(PLAIN).does(InstallDeclared),
    row("bundle|bundler|composer|pod install").bare().only(PLAIN).does(InstallDeclared),
    row("bundle|bundler|composer|pod install|add|require|update|remove|create-project").does(Install),
    unseen("bundle|bundler|composer exec").operands(&[Command]),
    row("gem|rbenv|rvm|pecl|cpan|luarocks|cabal|opam install|update|uninstall").does(InstallOutside),
    row("composer global").does(InstallOutside),
    row("cpanm").does(InstallOutside),
    does(Deploy, "rake").naming("release release:* release[*"),
    unseen("rails credentials:show|credentials:edit|credentials:fetch").touches(Touch::Read, "config/master.key"),
    row("gem push|yank|owner|signin").does(Deploy),
    row("pod trunk push").does(Deploy),

    row("dotnet|nuget restore").only(PLAIN).operands(&[Manifest]).does(InstallDeclared),
    row("dotnet|nuget restore|install").does(Install),
    row("dotnet add|remove").naming("package").does(Install),
    row("dotnet package add|remove|update").does(Install),
    row("dotnet tool|workload install|update|uninstall").when("-g --global").does(InstallOutside),
    row("dotnet tool|workload install|update|uninstall|restore").does(Install),
    row("dotnet nuget push|delete").does(Deploy),
    row("dotnet user-secrets list").does(ShowLogin),
    row("nuget push|delete").does(Deploy),
    unseen("dotnet build|publish|pack|new").options(&[("-o --output", Alter)]),

    row("mix deps.get").only(PLAIN).does(InstallDeclared),
    row("mix deps.get|deps.update").does(Install),
    row("mix archive.install|escript.install|local.hex|local.rebar").does(InstallOutside),
    row("mix hex.publish").does(Deploy),
    row("dart|flutter pub add|get|upgrade|remove").does(Install),
    row("dart|flutter pub publish").does(Deploy),

    unseen("make|gmake|just|task").when("-n --dry-run").options(&[("-C --directory", Folder), ("-f --file", Read)]),
    does(Deploy, "make|gmake|just|task|rake").naming("deploy deploy-* deploy_* deploy:* publish publish-*"),
    does(Database, "make|gmake|just|task").naming("db-reset db-drop reset-db drop-db"),
    does(Migrate, "make|gmake|just|task").naming("migrate db-migrate"),
    unseen("make|gmake").naming("DESTDIR=/tmp/*"),
    does(Install, "make|gmake|ninja|meson").naming("install uninstall"),
    does(Install, "cmake").when("--install").options(&[("--prefix", Alter)]),
    unseen("cmake").options(&[("-B", Alter), ("-S -G -D", Text)]),
    row("conan|vcpkg install").does(Install),
    row("conan upload").does(Deploy),
    unseen("cc|c++|gcc|g++|clang|clang++|rustc|ld").single_dash().options(&[("-o", Alter)]),
    unseen("jar cf|cvf|cfe|cfm|cvfm|uf|uvf").operands(&[Alter, Mention]),
    unseen("javac").single_dash().options(&[("-d", Alter)]),
];
