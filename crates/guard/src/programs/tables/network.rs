//! Network clients. Which hosts they reach is up to the sandbox.

use crate::effect::Deed::{Fetch, Send};
use crate::programs::Role::*;
use crate::programs::{Options, Prints, Row, does, row};

const CURL: Options = &[
    ("-X --request", Method),
    ("-d -F --data --data-ascii --data-binary --data-raw --data-urlencode --form --form-string --json", Body),
    ("-T --upload-file", Upload),
    ("-o --output", Write),
    ("-c -D --cookie-jar --dump-header --stderr --trace --trace-ascii", Alter),
    ("--output-dir", Folder),
    ("-K --config", Hook),
    ("--url", Url),
    ("-b -E --cookie --cacert --cert --key --netrc-file", Mention),
    (
        "-A -e -H -m -r -u -w -x -C --connect-timeout --header --max-time --retry --user --user-agent --write-out",
        Text,
    ),
];
const WGET: Options = &[
    ("--method", Method),
    ("--post-data --body-data", Body),
    ("--post-file --body-file", Upload),
    ("-O --output-document", Write),
    ("-o -a --output-file --append-output", Alter),
    ("-P --directory-prefix", Folder),
    ("-i --input-file", Read),
    ("-e --execute --config --use-askpass", Hook),
    ("-t -T -U --header --timeout --tries --user-agent", Text),
];

pub(super) const fn fetches(command: &'static str) -> Row {
    row(command).does(Fetch).prints(Prints::Download)
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    // These can send a request elsewhere than its URL says.
    fetches("curl").when("-x --proxy --connect-to --resolve --unix-socket").operands(&[Url]).does(Send).options(CURL),
    fetches("curl").when("-O --remote-name").operands(&[Download]),
    fetches("curl").when("-G --get").operands(&[Url]).puts_fields_in_url(),
    fetches("curl").operands(&[Url]),
    fetches("wget").when("-O --output-document --spider").operands(&[Url]).options(WGET),
    fetches("wget").operands(&[Download]),
    fetches("http|https|xh|xhs").operands(&[RequestItem]).options(&[("-o --output", Write), ("-a --auth --timeout", Text), ("--raw", Body)]),
    fetches("aria2c").operands(&[Download]).options(&[("-o --out", Write), ("-d --dir", Folder)]),
    row("ping|dig|nslookup|host|whois|traceroute|ssh-keyscan").does(Fetch),
    row("ssh").when("-V").only("-V"),
    fetches("nc|ncat|netcat").only("-z -v -w -n").when("-z").options(&[("-w", Text)]),
    fetches("ssh|autossh|mosh|sftp|ftp|lftp|tftp|nc|ncat|netcat|socat|telnet").operands(&[Mention]).does(Send).options(&[("-i -p -P -o -l -F", Text)]),
    row("scp").operands(&[Source]).last(Mirror).does(Send).options(&[("-i -P -o -l -F -J", Text)]),
    row("rsync").when("-n --dry-run").operands(&[Source]).options(&[("-e --rsh", Helper), ("--exclude --include --filter -f", Text), ("--log-file", Alter)]),
    row("rsync").when("--remove-source-files").operands(&[Delete]).last(Mirror),
    row("rsync").when("--delete --delete-after --delete-before --delete-delay --delete-during --delete-excluded").operands(&[Source]).last(Replica),
    row("rsync").operands(&[Source]).last(Mirror),
    does(Send, "openssl s_client"),
    does(Send, "ssh-copy-id|sshpass|sshfs|rclone|croc|wormhole|grpcurl|websocat|wscat"),
    does(Send, "mail|mailx|sendmail|mutt|msmtp|swaks"),
    does(Send, "ngrok|cloudflared|localtunnel|lt|bore|tailscale"),
];
