//! Git's everyday operations, under a rich user configuration, leave the same repository with and without hobble.

use crate::kit::{Caller, World, as_normal_user, compare, read, write};

const SETTINGS: &str = r#"[alias]
co = checkout
save = !git add -A && git commit -qm
[branch]
autoSetupRebase = always
[commit]
gpgSign = true
template = ~/message
[core]
autocrlf = input
editor = sed -i 1s/$/./
hooksPath = ~/hooks
[diff "upper"]
textconv = tr a-z A-Z <
[filter "rot"]
clean = tr a-z n-za-m
smudge = tr a-z n-za-m
[gpg]
format = ssh
[gpg "ssh"]
allowedSignersFile = ~/signers
[merge]
conflictStyle = zdiff3
[merge "both"]
driver = cat %B >> %A
[protocol "file"]
allow = always
[rebase]
autoSquash = true
autoStash = true
[rerere]
enabled = true
[user]
signingKey = ~/.ssh/signing.pub
"#;

/// A line with a `!` fails, with or without hobble.
const OPERATIONS: &str = r#"
git status --short
printf 'a\r\nb\r\n' > crlf.txt; git add crlf.txt
git commit -qm crlf
git verify-commit HEAD
echo secret > vault.rot; git save vault
git show HEAD:vault.rot | grep frperg
head -c 3000 /dev/zero > data.bin; git save data
git lfs ls-files | grep data.bin
git lfs fsck
touch scratch.tmp; git check-ignore scratch.tmp
! echo DO-NOT-COMMIT > key; git save leak
git rm -qf key
git commit -q --allow-empty
git commit -q --amend --allow-empty -m amended
git mv add.sh sum.sh && git save moved
chmod +x sum.sh; git add -u; git commit -qm mode
ln -s sum.sh link; echo x > 'café name'; git save odd
git tag light
git tag -sm release v1
git verify-tag v1
git describe
git notes add -m note HEAD:crlf.txt
git switch -qc topic
echo 1 > a.log; echo topic > conflict; git save topic
git co -q main
echo 2 > a.log; echo main > conflict; git save main
! git merge -q topic
git merge --abort
! git merge -q topic
echo both > conflict; git save merged
git branch -m topic renamed
git branch -d renamed
git switch -qc work HEAD~2
echo 1 > one; git save one; echo 2 > two; git save two
echo 11 > one; git commit -qa --fixup HEAD~1
echo dirty >> two; GIT_SEQUENCE_EDITOR=: git rebase -qi main
git stash -q
git stash apply -q
git restore two
echo new > untracked; git stash -qu -m named
git stash pop -q
git clean -qf untracked
git revert --no-edit HEAD
git switch -q -
git cherry-pick work~3
git format-patch -1 work~2 --stdout | git am -q
git reset -q --soft HEAD~1
git reset -q --hard
git merge -q --squash work; git commit -qm squashed --allow-empty
git checkout -q v1 -- crlf.txt
git bisect start HEAD v1 && git bisect run test ! -e a.log; git bisect reset
git blame -s sum.sh
git diff v1 -- a.log | grep '^+2'
git grep -q secret
git archive HEAD | tar t | grep -q data.bin
git remote add upstream https://example.com/upstream.git
git update-ref refs/remotes/origin/main HEAD
git switch -qc follows origin/main
git branch --unset-upstream
git branch -u origin/main work
git config pull.ff only
git submodule update -q --init
git submodule update -q
git submodule sync -q
git submodule foreach -q git status -s
git sparse-checkout set docs
git sparse-checkout add src
git sparse-checkout disable
git worktree add -q /tmp/second work && git -C /tmp/second commit -q --allow-empty -m second && git worktree remove /tmp/second
git worktree prune
git lfs track '*.psd'; git save tracked
git update-index --assume-unchanged sum.sh
git gc -q
git fsck --no-dangling
"#;

fn set_up(world: &World) {
    world.add_account();
    write("../more.conf", SETTINGS);
    write("../message", "From the template\n");
    write("../hooks/pre-commit", "#!/bin/sh\n! git diff --cached | grep -q '^+DO-NOT-COMMIT'\n");
    write("../hooks/commit-msg", "#!/bin/sh\necho 'Checked-by: hook' >> \"$1\"\n");
    write("../.config/git/attributes", "*.rot filter=rot\n*.log merge=both diff=upper\n");
    write("../.config/git/ignore", "*.tmp\n");
    write("docs/guide", "guide\n");
    write("src/code", "code\n");
    let script = r#"set -e; mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing
        echo "* $(cat ~/.ssh/signing.pub)" > ~/signers; git config --global include.path ~/more.conf
        git clone -q . /home/kit-lib; git submodule -q add /home/kit-lib lib; git lfs install; git lfs track '*.bin'
        git remote add origin https://example.com/app.git; git save set-up; git submodule -q deinit lib; rm -rf .git/modules"#;
    world.outside(script).succeeds();
}

/// Each runs from a file, so that only the sandbox has a say in it.
#[test]
fn seventy_operations_leave_the_same_repository() {
    as_normal_user(|world| {
        set_up(world);
        world.hobble(&["allow", "read", "/home/kit-lib"]).succeeds();
        let lines = Vec::from_iter(OPERATIONS.trim().lines());
        let mut calls = Vec::new();
        for (number, line) in lines.iter().enumerate() {
            write(format!("steps/{number}.tmp"), line.trim_start_matches("! "));
            calls.push(format!("sh steps/{number}.tmp"));
        }
        write(
            "steps/last.tmp",
            "git config --local --list | sort > settings; git -C lib log -1 --format=%s >> settings",
        );
        calls.push("sh steps/last.tmp".into());
        let left = compare(world, Caller::Exec, &Vec::from_iter(calls.iter().map(String::as_str)));
        for (line, exit) in lines.iter().zip(left.exits) {
            assert_eq!(exit != 0, line.starts_with('!'), "{line}");
        }
        assert!(lines.len() >= 70 && read("settings").unwrap().contains("remote.upstream.url"));
    });
}
