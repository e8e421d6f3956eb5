//! Listing, copying and changing files.

use crate::effect::{Deed, Touch};
use crate::programs::Role::*;
use crate::programs::{Prints, Row, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("ls").when("-l -g -o -s -i -R").operands(&[List]).options(&[("-I --ignore -w", Text)]),
    row("ls").bare().prints(Prints::Entries),
    row("ls").at_most(1).naming(". ./").operands(&[List]).prints(Prints::Entries),
    row("ls").operands(&[List]).prints(Prints::Paths),
    row("readlink").when("-f -e -m").operands(&[List]).prints(Prints::RealPath),
    row("stat|du|df|readlink").operands(&[List]),
    row("test|[").when("-v").does(Deed::Unseen),
    row("test|[").operands(&[List]).single_dash(),
    row("realpath").operands(&[List]).prints(Prints::RealPath),
    row("tree").operands(&[List]).options(&[("-L -I -P", Text), ("-o", Write)]),
    row("find").operands(&[Expression]),
    unseen("fd|fdfind").when("-x -X --exec --exec-batch").operands(&[Pattern, Read]).options(&[("-x -X --exec --exec-batch", Command)]),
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
    row("chmod").given(2).naming("u+s u+xs u+sx +s g+s a+s ug+s u=*s 4755 4775 4777 4750 4711 4555 6755 6777").does(Deed::GainPrivilege),
    row("chown|chgrp").given(2).naming("root root:* root.* 0 0:*").does(Deed::GainPrivilege),
    row("chmod").when("-R --recursive").naming("777 0777 666 a+w a+rw* o+w o+rw* ugo+rw*").operands(&[Text, Alter]).does(Deed::System),
    row("chmod").when("-x -w -r --reference").operands(&[Alter]),
    row("chmod|chown|chgrp").operands(&[Text, Alter]),
    row("install").when("-d --directory").operands(&[Create]).options(&[("-m -o -g --mode --owner --group", Text), ("--strip-program", Hook)]),
    row("cp").when("-s --symbolic-link").operands(&[LinkTarget]).last(Destination),
    row("cp|install").operands(&[Read]).last(Destination).options(&[("-t --target-directory", Destination), ("-S --suffix", Text)]),
    row("mv").operands(&[Delete]).last(Destination).replaces_link("-T --no-target-directory").options(&[("-t --target-directory", Destination), ("-S --suffix", Text)]),
    row("ln").when("-s --symbolic").operands(&[LinkTarget]).last(Destination).replaces_link("-n -T --no-dereference --no-target-directory").options(&[("-t --target-directory", Destination)]),
    // A hard link is the same file under another name.
    row("ln|link").operands(&[Alter]).last(Destination),
    row("rm|rmdir|unlink|trash|trash-put|rimraf|del-cli|srm").operands(&[Delete]),
    row("shred").operands(&[Empty]).options(&[("-n -s", Text)]),
    row("truncate").operands(&[Empty]).options(&[("-s --size", Text), ("-r --reference", List)]),
    row("dd").operands(&[Setting]),
    row("patch").when("--dry-run").operands(&[Read]),
    row("patch").operands(&[Alter, Read]).touches(Touch::Discard, ".").options(&[("-p -F", Text), ("-i --input", Read), ("-o --output", Write), ("-d --directory", Folder)]),
    row("mkfifo|mknod|chattr|setfacl|xattr|fallocate|dos2unix|unix2dos").operands(&[Alter]).options(&[("-m -l -x", Text)]),
    row("split|csplit").operands(&[Read, Alter]).touches(Touch::Write, "xaa").options(&[("-a -b -l -n -C", Text), ("--filter", Helper)]),
    unseen("rename").operands(&[Text, Alter]),
    unseen("vi|vim|nvim|ex|ed|nano|emacs").operands(&[Alter]).options(&[("-c --cmd -u --eval", Hook)]),
];
