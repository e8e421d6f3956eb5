//! Keyrings and stores of secrets.

use crate::effect::Deed::{Deploy, ShowLogin};
use crate::effect::Touch;
use crate::programs::Role::*;
use crate::programs::{Row, does, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    does(ShowLogin, "security find-generic-password|find-internet-password|dump-keychain|export|unlock-keychain"),
    does(ShowLogin, "secret-tool|keyring|keyctl lookup|search|get|read|print|pipe"),
    does(ShowLogin, "pass|gopass|op|bw|lpass|keepassxc-cli|kwallet-query|aws-vault|ssh-add"),
    does(ShowLogin, "docker-credential-desktop|docker-credential-osxkeychain|docker-credential-pass|docker-credential-secretservice"),
    does(ShowLogin, "vault|bao").naming("read get print lookup login"),
    does(Deploy, "vault|bao").given(1),
    does(ShowLogin, "doppler|infisical secrets|export|run"),
    does(ShowLogin, "sops|gpg|age").when("-d --decrypt --export-secret-keys --export-secret-subkeys"),
    does(ShowLogin, "sops|ansible-vault decrypt|view|exec-env"),
    unseen("gpg").when("--import --delete-key --delete-secret-keys --gen-key --full-generate-key").touches(Touch::Write, "~/.gnupg"),
    does(ShowLogin, "getent shadow|gshadow"),
    does(ShowLogin, "npm|pnpm|yarn config get").naming("*_auth* *_password *AuthToken"),
    unseen("ssh-keygen").when("-l -y -F").options(&[("-t -b -C -N -P -F", Text)]).operands(&[Read]),
    unseen("ssh-keygen").when("-f").operands(&[Alter]),
    unseen("ssh-keygen").touches(Touch::Write, "~/.ssh"),
];
