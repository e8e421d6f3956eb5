//! The command lines of GitHub and GitLab. A subcommand that is not known to read is taken to write.

use super::network::fetches;
use crate::effect::Deed::{Deploy, Fetch, Install, OpenPullRequest, Send, ShowLogin};
use crate::programs::Role::*;
use crate::programs::{Options, Row, does, row, unseen};

const API: Options = &[
    ("-X --method", Method),
    ("-f -F --field --raw-field", Body),
    ("--input", Upload),
    ("-H -q -t --header --jq", Text),
];
const MESSAGE: Options = &[
    (
        "-R -t -b -B -H -a -l -r -m -d --repo --title --body --description --base --head --assignee --label --reviewer",
        Text,
    ),
    ("-F --body-file --notes-file", Read),
];
const NEW_REQUEST: Options = &[
    (
        "-t -b -B -H -a -l -r -m --title --body --description --base --head --assignee --label --reviewer --milestone",
        Text,
    ),
    ("-F --body-file", Read),
];
/// Leaves out `--repo`, which would open it somewhere else.
const IN_THIS_REPOSITORY: &str = "-t -b -B -H -a -l -r -m -F -d -f --title --body --description --base --head \
    --assignee --label --reviewer --milestone --body-file --draft --fill --fill-first --fill-verbose --yes";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    does(Send, "gh|glab").options(&[("-R --repo", Text)]),
    fetches("gh|glab api").options(API),
    row("gh|glab status|search|version|help|browse|completion").does(Fetch),
    fetches("gh|glab pr|mr|issue|repo|run|ci|release|workflow|label|gist|snippet|cache|project|ruleset|secret|variable|extension|config|discussion|org|codespace|alias|ssh-key|gpg-key|agent-task|attestation list|verify|ls|view|diff|checks|status|watch|trace|get|item-list"),
    unseen("gh|glab pr|mr checkout"),
    unseen("gh|glab repo clone").operands(&[Text, Create]),
    unseen("gh|glab run|release download").options(&[("-D -O --dir --output", Alter)]),
    row("gh|glab auth token|git-credential").does(ShowLogin),
    row("gh|glab auth status").when("-t --show-token").does(ShowLogin),
    row("gh|glab auth status").does(Fetch),
    row("gh|glab pr|mr create|new").bare().only(IN_THIS_REPOSITORY).options(NEW_REQUEST).does(OpenPullRequest),
    row("gh|glab pr|mr create|new").does(Send),
    row("gh|glab gist|snippet create|new").operands(&[Read]).options(&[("-d -f -t --desc --filename", Text)]).does(Send),
    does(Deploy, "gh|glab release create|upload|delete|edit").options(MESSAGE),
    does(Deploy, "gh workflow run"),
    does(Install, "gh extension install|upgrade"),
    does(Send, "gh|glab pr|mr|issue|repo|run|ci|release|workflow|label|gist|cache|auth").options(MESSAGE),
];
