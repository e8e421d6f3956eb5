use crate::kit::{HOBBLE, as_normal_user};

#[test]
fn the_archive_and_the_deb_each_hold_a_hobble_that_works_in_an_empty_home() {
    as_normal_user(|world| {
        // A debug build takes long to compress.
        world.set("DPKG_DEB_COMPRESSOR_TYPE", "none");
        world.set("GZIP", "-1");
        world
            .outside(&format!(
                "strip -o /tmp/hobble {HOBBLE} && /home/kit/checkout/scripts/package /tmp/hobble /tmp/out"
            ))
            .succeeds();
        world
            .outside(
                "mkdir -p /home/tar/usr && tar xzf /tmp/out/*.tar.gz --strip-components=1 -C /home/tar/usr",
            )
            .succeeds();
        world.outside("dpkg-deb -x /tmp/out/*.deb /home/deb && diff -r /home/tar /home/deb").succeeds();
        world.outside("dpkg-deb -I /tmp/out/*.deb").says("libc6 (>= 2.").says("postinst");

        world.set("PATH", "/home/deb/usr/bin:/usr/bin:/bin");
        world.set("HOME", "/home/empty");
        world.outside("mkdir ~ && cd && hobble doctor && hobble demo").succeeds().says("PASS");
        let share = "/home/deb/usr/share";
        world.outside(&format!("zcat {share}/man/man1/hobble-undo.1.gz")).says(r"skip\-conflicts");
        world.outside(&format!("hobble doctor --apparmor | cmp - {share}/hobble/apparmor")).succeeds();
        let complete =
            "COMP_WORDS=(hobble chat --mo) COMP_CWORD=2; _hobble hobble --mo chat; echo $COMPREPLY";
        world.outside(&format!(". {share}/bash-completion/completions/hobble; {complete}")).says("--model");
    });
}
