//! Network clients. Which hosts they reach is up to the sandbox.

use crate::effect::Deed::{Fetch, Send, ShowLogin};
use crate::programs::Role::*;
use crate::programs::{Options, Prints, Row, row, unseen};

const CURL: Options = &[
    ("-X --request", Method),
    ("-d -F --data --data-ascii --data-binary --data-raw --data-urlencode --form --form-string --json", Body),
    ("-T --upload-file", Upload),
    ("-o --output", Write),
    ("-c -D --cookie-jar --dump-header --output-dir --stderr --trace --trace-ascii", Alter),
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
const GH_API: Options = &[
    ("-X --method", Method),
    ("-f -F --field --raw-field", Body),
    ("--input", Upload),
    ("-H -q -t --header --jq", Text),
];

const fn fetches(command: &'static str) -> Row {
    row(command).does(Fetch).prints(Prints::Download)
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    // These can send a request elsewhere than its URL says.
    fetches("curl").when("-x --proxy --connect-to --resolve --unix-socket").operands(&[Url]).does(Send).options(CURL),
    fetches("curl").when("-O --remote-name").operands(&[Download]),
    fetches("curl").operands(&[Url]),
    fetches("wget").when("-O --output-document --spider").operands(&[Url]).options(WGET),
    fetches("wget").operands(&[Download]),
    row("ping|dig|nslookup|host").does(Fetch),
    row("ssh|scp|sftp|ftp|nc|ncat|netcat|socat|telnet").operands(&[Mention]).does(Send).options(&[("-i -p -P -o -l -F", Text)]),
    unseen("rsync").operands(&[Read]).last(Empty).options(&[("-e --rsh", Hook), ("--exclude --include --filter", Text)]),

    row("gh").options(&[("-R --repo", Text)]).does(Send),
    fetches("gh api").options(GH_API),
    row("gh status|search|version|help").does(Fetch),
    row("gh pr|issue|repo|run|release|workflow|label|gist|cache list|ls|view|diff|checks|status|watch").does(Fetch),
    unseen("gh pr|repo|run|release checkout|clone|download"),
    row("gh auth token").does(ShowLogin),
    row("gh auth status").when("-t --show-token").does(ShowLogin),
    row("gh auth status").does(Fetch),
    row("gh pr|issue|repo|run|release|workflow|label|gist|cache|auth").options(&[("-R -t -b --repo --title --body", Text), ("-F --body-file", Read)]).does(Send),
];
