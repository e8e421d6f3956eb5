//! The machine and its users.

use crate::effect::Deed::{GainPrivilege, Install, System};
use crate::programs::{Prints, Row, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("false|sleep|wait|umask|ulimit").prints(Prints::Nothing),
    row("date|uname|whoami|id|groups|hostname|nproc|arch|uptime|free|locale|getconf|tty|printenv"),
    row("ps|pgrep|lsof|jobs|type|whereis"),
    row("which").prints(Prints::Program),

    row("sudo|sudoedit|doas|su|pkexec|runuser|run0").does(GainPrivilege),
    unseen("systemctl status|show|cat|is-active|is-enabled|list-units"),
    unseen("crontab").when("-l"),
    unseen("launchctl list|print"),
    row("systemctl|service|launchctl|crontab|shutdown|reboot|poweroff|umount|iptables|useradd|usermod|passwd").does(System),
    row("mount|mkfs|mkfs.ext4|fdisk|parted|wipefs").given(1).does(System),
    row("apt|apt-get|dnf|yum|apk|brew|snap|zypper install|reinstall|add|remove|purge|uninstall|autoremove|update|upgrade").does(Install),
];
