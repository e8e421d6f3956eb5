//! The machine, its users and its processes.

use crate::effect::Deed::{GainPrivilege, InstallOutside, StopPrograms, System};
use crate::effect::Touch;
use crate::programs::Role::*;
use crate::programs::{Prints, Row, does, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("false|sleep|wait|umask|ulimit").prints(Prints::Nothing),
    row("date").when("-s --set").does(System).options(&[("-d -r --date", Text), ("-f --file", Read)]),
    row("hostname").given(1).does(System),
    row("date").prints(Prints::Date),
    row("uname|whoami|id|groups|hostname|nproc|arch|uptime|free|locale|getconf|tty|lscpu|lsblk|sync|clear"),
    row("printenv").bare().prints(Prints::Environment),
    row("printenv").operands(&[Variable]),
    row("ps|pgrep|pidof|pstree|lsof|netstat|jobs|type|whereis"),
    row("which").prints(Prints::Program),

    row("kill").single_dash().when("-1").does(StopPrograms),
    row("kill").naming("-1 0 1").does(StopPrograms),
    unseen("kill"),
    row("fuser").when("-k --kill").does(StopPrograms),
    row("pkill|killall|killall5|skill").does(StopPrograms),
    unseen("gdb|lldb").when("-p --pid").touches(Touch::Read, "/proc/1/mem"),

    row("sudo|sudoedit|doas|su|pkexec|runuser|run0|gosu|sg|newgrp|chroot|nsenter|setpriv|capsh|setcap|visudo").does(GainPrivilege),
    row("useradd|userdel|usermod|adduser|deluser|groupadd|groupdel|groupmod|gpasswd|passwd|chpasswd|chsh").does(GainPrivilege),
    unseen("systemctl|launchctl status|show|cat|is-active|is-enabled|is-failed|list|list-*|print"),
    unseen("service").naming("status"),
    unseen("crontab").when("-l").options(&[("-u", Text)]),
    row("crontab|at").touches(Touch::Write, "/var/spool/cron"),
    row("systemctl|systemd-run|service|launchctl|loginctl|update-rc.d|update-alternatives|timedatectl|hostnamectl").does(System),
    row("shutdown|reboot|poweroff|halt|telinit|umount|swapon|swapoff|modprobe|insmod|rmmod|setenforce|ldconfig").does(System),
    row("init").naming("0 1 6").does(System),
    row("iptables|ip6tables|nft|ufw|firewall-cmd|pfctl|nmcli|csrutil|spctl|diskutil|lvremove|vgremove|zpool|cryptsetup").does(System),
    row("ip|ifconfig|route").naming("add del delete set flush replace up down").does(System),
    row("sysctl").when("-w -p --write --system").does(System),
    row("sysctl").naming("*=*").does(System),
    row("journalctl").when("--vacuum-time --vacuum-size --rotate").does(System),
    row("defaults|gsettings write|delete|set").does(System),
    row("pm2|brew startup|services").does(System),
    row("mount").given(1).does(System),
    row("mkfs|mkfs.*|mke2fs|mkswap|fdisk|sfdisk|sgdisk|parted|wipefs|blkdiscard").given(1).operands(&[Alter]).does(System),

    does(InstallOutside, "apt|apt-get|aptitude|dnf|yum|microdnf|apk|brew|port|snap|flatpak|zypper|pkg|choco|winget|scoop install|reinstall|add|del|remove|erase|purge|uninstall|autoremove|update|upgrade|dist-upgrade|full-upgrade|build-dep|tap|bundle"),
    does(InstallOutside, "pacman|yay|paru").when("-S -R -U --sync --remove --upgrade"),
    unseen("rpm").when("-q --query"),
    does(InstallOutside, "dpkg|rpm|nix-env").when("-i -r -P -U -e --install --remove --purge --upgrade --erase"),
    does(InstallOutside, "add-apt-repository|apt-key"),
    does(InstallOutside, "mise|asdf install|use|upgrade|uninstall|plugin"),
    does(InstallOutside, "nix profile install|add|remove"),
    does(InstallOutside, "code|cursor").when("--install-extension"),
];
