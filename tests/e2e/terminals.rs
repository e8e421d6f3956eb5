//! A program on the user's terminal, by way of `hobble exec`.

use crate::kit::{Screen, Site, as_every_user, as_normal_user, read, write};

#[test]
fn a_shell_works_on_a_terminal_that_is_not_the_user_s_and_is_masked() {
    as_every_user(|world| {
        write(".env", "API_TOKEN=canary-value-9f8e7d\n");
        write("leak.sh", "echo canary-value-9f8e7d; stat -Lc %t:%T /dev/stdin > inner");
        let mut screen = Screen::running(
            world,
            "stat -Lc %t:%T /dev/stdin > outer; hobble exec -- env PS1='in> ' bash --norc",
        );
        screen.see("\nin>");
        screen.say("sh leak.sh");
        assert!(!screen.see("[masked]").contains("canary"));
        screen.resize(77);
        screen.say("until [ \"$(stty size)\" = '50 77' ]; do :; done; (echo $((6*7)); exec cat)");
        screen.answer("\n42", "\x1a");
        screen.see("Stopped");
        screen.say("kill -9 %1; printf '\\e[?25l'; stty raw; kill -9 $$");
        screen.see("[137]$");
        assert!(screen.is_plain());
        assert_ne!(read("inner").unwrap(), read("outer").unwrap());
    });
}

#[test]
fn neither_the_program_nor_typing_ahead_answers_a_question() {
    as_normal_user(|world| {
        let site = Site::start();
        let script = format!(
            "stty raw -echo; echo ready; head -c1 >/dev/null
             while :; do echo y; echo FORGED; sleep 0.05; done &
             curl -sf --noproxy '' http://127.0.0.1:{}/ >/dev/null; status=$?; kill $!; exit $status",
            site.port()
        );
        write("probe.sh", script);
        let mut screen = Screen::open(world);
        for (answer, exit, visits) in [("\x03", "[22]$", 0), ("y\r", "[0]$", 1)] {
            screen.say("printf '\\ec'; hobble exec -- bash probe.sh");
            screen.until("ready", |text| text.starts_with("ready"));
            screen.press("g");
            screen.see("hobble asks");
            screen.press("y\ry\r");
            assert!(!screen.see("[y/N]").contains("FORGED"));
            screen.press(answer);
            screen.see(exit);
            assert_eq!(site.visits(), visits);
            assert!(screen.is_plain());
        }
    });
}

#[test]
fn a_failure_on_a_terminal_is_explained_and_an_env_file_is_offered() {
    as_normal_user(|world| {
        write(".env", "APP_MODE=development\n");
        let _database = std::net::TcpListener::bind("127.0.0.1:5432").unwrap();
        write("port.sh", "printf '\\033[31mconnect ECONNREFUSED 127.0.0.1:\\033[1m5432\\033[0m\\n'; exit 1");
        write("app.sh", "set -u; . ./.env; echo \"mode $APP_MODE\"");
        let mut screen = Screen::running(world, "hobble exec -- bash port.sh");
        screen.see("hobble allow connect 5432");
        screen.see("[1]$");
        screen.say("hobble exec -- bash app.sh; hobble exec -- bash app.sh");
        screen.see("[y/N]");
        screen.say("y");
        screen.see("mode development");
    });
}
