//! Packing and unpacking.

use crate::effect::{SOME_NAME, Touch};
use crate::programs::Role::*;
use crate::programs::{Options, Prints, Row, row, unseen};

const TAR: Options = &[
    ("-C --directory", Folder),
    ("-I -F --to-command --checkpoint-action --use-compress-program --info-script --rsh-command", Helper),
    ("-T --files-from", Read),
    ("--exclude --strip-components --transform", Text),
];

// The archive comes first among tar's operands, whether the option before it is `-f` or the old `czf`.
#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    unseen("tar|bsdtar|gtar").when("-x --extract --get").touches(Touch::Discard, SOME_NAME).options(TAR),
    unseen("tar|bsdtar|gtar").when("--remove-files").operands(&[Write, Delete]).options(&[("--file", Mention)]),
    unseen("tar|bsdtar|gtar").when("--file").operands(&[Read]),
    unseen("tar|bsdtar|gtar").when("-t -d --list --diff").operands(&[Read]),
    unseen("tar|bsdtar|gtar").when("-f").operands(&[Archive, Read]),
    unseen("tar|bsdtar|gtar").operands(&[Read]),
    unseen("tar|bsdtar|gtar x|xz|xf|xvf|xzf|xzvf|xvzf|xjf|xJf|zxf|zxvf|jxf").touches(Touch::Discard, SOME_NAME).options(TAR),
    unseen("tar|bsdtar|gtar cf|cvf|czf|czvf|cvzf|cjf|cJf|zcf|zcvf|jcf").operands(&[Archive, Read]).options(TAR),
    row("unzip").when("-l -p -t -v -Z").operands(&[Read, Text]),
    row("unzip").when("-d").operands(&[Read, Text]).options(&[("-d", Empty)]),
    row("unzip").operands(&[Read, Text]).touches(Touch::Discard, SOME_NAME),
    unseen("zip").when("-m --move").operands(&[Write, Delete]).options(&[("-x -i -P", Text), ("--unzip-command", Helper)]),
    unseen("zip").operands(&[Write, Read]),
    row("gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd|unzstd").bare().prints(Prints::Decoded),
    row("gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd|unzstd").when("-c -l -t --stdout --list --test").operands(&[Read]),
    row("gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd|unzstd").operands(&[Delete]).options(&[("-o", Alter)]),
    unseen("7z|7za|7zz a|u").operands(&[Alter, Read]),
    unseen("7z|7za|7zz|unrar x|e").operands(&[Read]).touches(Touch::Discard, SOME_NAME).options(&[("-o", Empty)]),
    unseen("cpio").when("-i --extract").touches(Touch::Discard, SOME_NAME).options(&[("-D --directory", Folder)]),
];
