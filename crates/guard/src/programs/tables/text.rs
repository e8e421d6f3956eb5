//! Reading, searching and reshaping text.

use crate::programs::Language::{Awk, Other, Sed};
use crate::programs::Role::*;
use crate::programs::{Options, Prints, Row, row, unseen};

const GREP: Options = &[
    ("-e --regexp", Pattern),
    ("-f --file", PatternFile),
    ("-A -B -C -m -d -D --include --exclude --exclude-dir --max-count --context", Text),
];
const RIPGREP: Options = &[
    ("-e --regexp", Pattern),
    ("-f --file", PatternFile),
    ("--pre --hostname-bin", Helper),
    ("-A -B -C -m -M -g -t -T -j -r -d -E --glob --iglob --type --type-not --max-count --max-depth", Text),
    ("--context --replace --sort --color --max-columns", Text),
];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("echo").prints(Prints::Echo),
    row("printf").prints(Prints::Printf),
    row("seq").when("-f -s --format --separator"),
    row("seq").prints(Prints::Names),
    row("tr").naming("*N-ZA-M* *n-za-m*").prints(Prints::Decoded),
    row("tr|expr|yes"),
    row("cat").when("-n -b -A -E -T -v -e -t").operands(&[Read]),
    row("cat").operands(&[Read]).prints(Prints::Input),
    row("tee|sponge").operands(&[Write]).prints(Prints::Input),
    row("head|tail").when("-c --bytes").operands(&[Read]).options(&[("-n -c --lines --bytes", Text)]),
    row("head|tail|tac").operands(&[Read]).prints(Prints::SomeLines),
    row("sort").operands(&[Read]).prints(Prints::MostLines).options(&[("-k -t -S -T", Text), ("-o --output", Alter), ("--compress-program", Helper)]),
    row("uniq").operands(&[Read, Alter]).prints(Prints::MostLines).options(&[("-f -s -w", Text)]),
    row("cut|paste").operands(&[Read]).options(&[("-d -f -c -b", Text)]),
    row("nl|wc|od|hexdump|strings|file|cmp|comm|join|column|fold|fmt|expand|unexpand|pr|less|more|bat|zcat|bzcat|xzcat").operands(&[Read]),
    row("md5|md5sum|sha1sum|sha256sum|sha512sum|shasum|cksum|b2sum").operands(&[Read]),
    row("diff").operands(&[Read]).options(&[("-x -I -U --exclude --label", Text)]),
    row("rev").operands(&[Read]).prints(Prints::Decoded),
    row("base64|base32|basenc").when("-d -D --decode").operands(&[Read]).prints(Prints::Decoded),
    row("base64|base32|basenc").operands(&[Read]).options(&[("-w", Text), ("-o", Write)]),
    row("xxd").when("-r").operands(&[Read, Write]).prints(Prints::Decoded),
    row("xxd").operands(&[Read, Write]).options(&[("-c -g -l -s", Text)]),
    unseen("openssl base64|enc").single_dash().options(&[("-in", Read), ("-out", Write)]).prints(Prints::Decoded),
    unseen("openssl").single_dash().options(&[("-in -key -inkey", Read), ("-out -keyout", Alter)]),
    unseen("uudecode").prints(Prints::Decoded),
    row("iconv").operands(&[Read]).options(&[("-f -t", Text), ("-o --output", Write)]),
    row("shuf").operands(&[Read]).options(&[("-n -i", Text), ("-o --output", Write)]),

    row("grep|egrep|fgrep").when("-l -L --files-with-matches").operands(&[Pattern, Search]).prints(Prints::Paths).options(GREP),
    row("grep|egrep|fgrep").when("-o --only-matching").operands(&[Pattern, Search]),
    row("grep|egrep|fgrep").when("-v --invert-match").operands(&[Pattern, Search]).prints(Prints::MostLines),
    row("grep|egrep|fgrep").operands(&[Pattern, Search]).prints(Prints::SomeLines),
    row("rg").when("--files").operands(&[List]).prints(Prints::Paths).options(RIPGREP),
    row("rg").when("-l --files-with-matches").operands(&[Pattern, Search]).prints(Prints::Paths),
    row("rg").operands(&[Pattern, Search]),

    row("sed").when("-i --in-place").operands(&[Code(Sed), Alter]).options(&[("-e --expression", Code(Sed)), ("-f --file", Script(Other)), ("-l", Text)]),
    row("sed").operands(&[Code(Sed), Read]),
    row("awk|gawk|mawk").when("-i").operands(&[Code(Awk), Alter]).options(&[("-F -v", Text), ("-f -E --file", Script(Other)), ("-i -l -o -p -d", Hook)]),
    row("awk|gawk|mawk").operands(&[Code(Awk), Read]),
    row("jq").when("--arg --argjson --args --rawfile --slurpfile").operands(&[Mention]),
    row("jq").operands(&[Pattern, Read]).options(&[("-f --from-file", PatternFile), ("--indent", Text)]),
    unseen("yq").when("-i --inplace").operands(&[Pattern, Alter]),
    unseen("yq|ag|ack").operands(&[Pattern, Read]),
];
