use std::os::unix::fs::symlink;

use super::*;

fn patch(project: &Project, (from, to): (PointId, PointId)) -> Vec<u8> {
    let changes = project.store.changes(from, to).unwrap().files;
    project.store.patches(from, to, &changes).unwrap().flat_map(Result::unwrap).collect()
}

/// The remarks and lines of each file, with changed words in angle brackets.
fn reviewed(project: &Project, (from, to): (PointId, PointId)) -> String {
    let changes = project.store.changes(from, to).unwrap().files;
    let masker = hobble_policy::Masker::new(["made-up-value".to_owned()]);
    let mut shown = String::new();
    for file in project.store.file_diffs(from, to, &changes, &masker).unwrap() {
        shown.extend(file.remarks.iter().map(|remark| format!("{remark}.")));
        for line in file.lines() {
            shown.push(line.sign);
            for (place, piece) in line.pieces.into_iter().enumerate() {
                shown += &if place % 2 == 1 { format!("<{piece}>") } else { piece };
            }
        }
    }
    shown
}

#[test]
fn a_review_spells_out_each_kind_of_change() {
    type Edit = fn(&Project);
    let cases: [(Edit, &str); 10] = [
        (|p| p.write("a", "old one\n"), "-old\n+old< one>\n"),
        (|p| p.write("a", "quite another\n"), "-old\n+quite another\n"),
        (|p| p.write("a", "old\r\n"), "Line ends LF → CRLF.-old\n+old<\r>\n"),
        (|p| p.write("a", "old"), "-old<\n>+old"),
        (|p| p.write("b", b"caf\xe9\n"), "+caf\\xe9\n"),
        (|p| p.write("a", "\0"), "A binary file of 4 → 1 bytes."),
        (|p| p.write("a", vec![b'x'; (4 << 20) + 1]), "Too large to compare, at 4 → 4194305 bytes."),
        (|p| chmod(&p.path("a"), 0o755), "Mode 644 → 755, now executable."),
        (|p| symlink("é made-up-value", p.path("l")).unwrap(), "Now a link to é [masked]."),
        (|p| p.write(".gitconfig", "url = https://me:pw@example.com/\n"), "+url = https://example.com/\n"),
    ];
    for (edit, expected) in cases {
        let project = Project::with(&["a"]);
        chmod(&project.path("a"), 0o644);
        assert_eq!(reviewed(&project, project.run(|| edit(&project))), expected);
    }
}

#[test]
fn a_review_masks_each_line_of_a_key_that_either_version_has() {
    let (project, body) = (Project::new(), format!("{}\n", "Ab+/".repeat(16)).repeat(2));
    let end = "-----END RSA PRIVATE KEY-----\na made-up-value b\n";
    project.write("a", format!("-----BEGIN RSA PRIVATE KEY-----\n{body}{end}"));
    let run = project.run(|| project.write("a", format!("{body}{end}")));
    assert_eq!(reviewed(&project, run), "-[masked]\n [masked]\n [masked]\n [masked]\n a [masked] b\n");
}

#[test]
fn renames_are_those_that_git_finds_and_they_apply() {
    let (project, mut rng) = (Project::new(), fastrand::Rng::with_seed(2));
    let name = |folder: &str, number: usize| format!("{folder}/{}{number}", ["a", "a b", "é\""][number % 3]);
    let line = |rng: &mut fastrand::Rng| {
        let words = String::from_iter((0..rng.usize(8..90)).map(|_| rng.alphabetic()));
        words + if rng.u8(..9) == 0 { "\r\n" } else { "\n" }
    };
    // Some files are equal and some alike, so that there is a choice.
    let mut files: Vec<Vec<String>> = Vec::new();
    for number in 0..60 {
        let mut lines = Vec::from_iter((0..12).map(|_| line(&mut rng)));
        if let Some(last) = files.last().filter(|_| number % 4 == 0) {
            let shared = if number % 8 == 0 { 12 } else { 9 };
            lines[..shared].clone_from_slice(&last[..shared]);
        }
        project.write(&name("old", number), lines.concat());
        files.push(lines);
    }
    project.git("init -q");
    project.git("add -A");
    project.git("commit -qm old");
    let run = project.run(|| {
        project.remove("old");
        for (number, lines) in files.iter_mut().enumerate() {
            for _ in 0..rng.usize(..12).saturating_sub(2) {
                lines[rng.usize(..12)] = line(&mut rng);
            }
            project.write(&name("new", if rng.bool() { number } else { number + 60 }), lines.concat());
        }
    });
    let (ours, changed) = (patch(&project, run), picture(&project.path("new")));
    project.git("add -A");
    project.git("diff --cached -M --output=../gits");
    let renames = |patch: &str| {
        let said = patch.lines().filter(|line| line.starts_with("similarity") || line.starts_with("rename"));
        let mut all = Vec::from_iter(Vec::from_iter(said).chunks(3).map(|lines| lines.join(" ")));
        all.sort();
        all
    };
    let gits = renames(&project.read("../gits"));
    assert!((30..60).contains(&gits.len()), "{gits:?}");
    assert_eq!(renames(str::from_utf8(&ours).unwrap()), gits);

    project.git("reset -q --hard");
    project.write("../patch", ours);
    project.git("apply ../patch");
    assert_eq!((picture(&project.path("new")), project.path("old").exists()), (changed, false));
}

#[test]
fn each_kind_of_change_is_shown() {
    type Edit = fn(&Project);
    let cases: [(Edit, &str); 7] = [
        (|p| p.write("a", "old\nnew"), "@@ -1 +1,2 @@\n old\n+new\n\\ No newline at end of file\n"),
        (|p| p.write("a", "\0"), "diff --git a/a b/a\nBinary files a/a and b/a differ\n"),
        (|p| p.write("a", vec![b'x'; (4 << 20) + 1]), "too large to compare\n"),
        (|p| chmod(&p.path("a"), 0o700), "\nnew mode 100700\n"),
        (
            |p| p.grow_past_the_limit("a"),
            "diff --git a/a b/a\nFiles a/a and b/a differ, and are too large to compare\n",
        ),
        (|p| symlink("x\ny", p.path("l")).unwrap(), "l: was absent, now a link to \"x\\012y\"\n"),
        (|p| hobble_policy::create_private_dir(&p.path("d")).unwrap(), "now a folder with mode 700\n"),
    ];
    for (edit, ending) in cases {
        let project = Project::with(&["a"]);
        let shown = String::from_utf8(patch(&project, project.run(|| edit(&project)))).unwrap();
        assert!(shown.ends_with(ending), "{shown}");
    }
}

#[test]
fn git_applies_a_patch_to_the_same_bytes() {
    let (project, mut rng) = (Project::new(), fastrand::Rng::with_seed(1));
    let mut rewrite = || {
        for name in (0..60).map(|number| format!("{}{number}", ["a", "a b", "é\"\n"][number % 3])) {
            let pieces: [&[u8]; 8] = [b"a\n", b"a\n", b"a\n", b"a\n", b"b\r\n", b"\r", b"\xff", b"\n"];
            let text: Vec<_> = (0..rng.usize(..60)).map(|_| rng.choice(pieces).unwrap()).collect();
            if rng.u8(..5) == 0 { project.remove(&name) } else { project.write(&name, text.concat()) }
        }
    };
    rewrite();
    let run = project.run(rewrite);
    let changed = project.picture();
    project.write("../patch", patch(&project, run));
    project.undo(run);
    project.git("apply ../patch");
    assert_eq!(project.picture(), changed);
}
