//! Listing, copying, changing and packing files.

use crate::effect::{Deed, SOME_NAME, Touch};
use crate::programs::Role::*;
use crate::programs::{Prints, Row, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("ls").when("-l -g -o -s -i -R").operands(&[List]).options(&[("-I --ignore -w", Text)]),
    row("ls").operands(&[List]).prints(Prints::Paths),
    row("readlink").when("-f -e -m").operands(&[List]).prints(Prints::RealPath),
    row("stat|du|df|readlink").operands(&[List]),
    row("test|[").when("-v").does(Deed::Unseen),
    row("test|[").operands(&[List]).single_dash(),
    row("realpath").operands(&[List]).prints(Prints::RealPath),
    row("tree").operands(&[List]).options(&[("-L -I -P", Text), ("-o", Write)]),
    row("find").operands(&[Expression]),
    unseen("fd|fdfind").when("-x -X --exec --exec-batch"),
    row("fd|fdfind").operands(&[Pattern, List]).options(&[("-e -t -E -d --extension --type --exclude", Text)]).prints(Prints::Paths),
    row("dirname").prints(Prints::Parent),
    row("basename").when("-a -s --multiple --suffix"),
    row("basename").prints(Prints::BaseName),
    row("pwd").prints(Prints::WorkingFolder),

    row("mkdir").operands(&[Create]).options(&[("-m --mode", Text)]).prints(Prints::Nothing),
    row("mktemp").when("-p --tmpdir").options(&[("-p", Alter), ("--suffix", Text)]),
    row("mktemp").when("-t").prints(Prints::Temporary),
    row("mktemp").given(1).operands(&[Create]).prints(Prints::Operand),
    row("mktemp").prints(Prints::Temporary),
    row("touch").operands(&[Alter]).options(&[("-d -t --date", Text), ("-r --reference", List)]).prints(Prints::Nothing),
    row("chmod").when("-x -w -r --reference").operands(&[Alter]),
    row("chmod|chown|chgrp").operands(&[Text, Alter]),
    row("install").when("-d --directory").operands(&[Create]).options(&[("-m -o -g --mode --owner --group", Text), ("--strip-program", Hook)]),
    row("cp").when("-s --symbolic-link").operands(&[LinkTarget]).last(Destination),
    row("cp|install").operands(&[Read]).last(Destination).options(&[("-t --target-directory", Destination), ("-S --suffix", Text)]),
    row("mv").operands(&[Delete]).last(Destination).replaces_link("-T --no-target-directory").options(&[("-t --target-directory", Destination), ("-S --suffix", Text)]),
    row("ln").when("-s --symbolic").operands(&[LinkTarget]).last(Destination).replaces_link("-n -T --no-dereference --no-target-directory").options(&[("-t --target-directory", Destination)]),
    // A hard link is the same file under another name.
    row("ln|link").operands(&[Alter]).last(Destination),
    row("rm|rmdir|unlink").operands(&[Delete]),
    row("shred").operands(&[Empty]).options(&[("-n -s", Text)]),
    row("truncate").operands(&[Empty]).options(&[("-s --size", Text), ("-r --reference", List)]),
    row("dd").operands(&[Setting]),
    row("patch").when("--dry-run").operands(&[Read]),
    row("patch").operands(&[Alter, Read]).touches(Touch::Discard, ".").options(&[("-p -F", Text), ("-i --input", Read), ("-o --output", Write), ("-d --directory", Folder)]),

    row("tar").when("-x --extract --get").touches(Touch::Discard, ".").does(Deed::Unseen).options(&[("-C --directory", Folder), ("-f --file", Mention), ("--exclude", Text)]),
    unseen("tar"),
    row("unzip").when("-l -p -t -v -Z").operands(&[Read, Text]),
    row("unzip").when("-d").operands(&[Read, Text]).options(&[("-d", Empty)]),
    row("unzip").operands(&[Read, Text]).touches(Touch::Discard, SOME_NAME),
    row("zip").operands(&[Alter, Read]).does(Deed::Unseen).options(&[("-x -i", Text)]),
    row("gzip|gunzip|bzip2|bunzip2|xz|unxz").when("-c -l -t --stdout --list --test").operands(&[Read]),
    row("gzip|gunzip|bzip2|bunzip2|xz|unxz").operands(&[Delete]),
];
