//! `hobble do`: a goal, a list, and several tries.

use super::{FIX, states};
use crate::kit::{Model, as_normal_user, bash, reply, write};

const CHECK: [&str; 2] = ["--verify-cmd", "sh test.sh"];

#[test]
fn each_open_item_of_a_list_ends_by_itself_and_is_not_taken_up_twice() {
    as_normal_user(|world| {
        let scripts =
            vec![("Mend", vec![bash(FIX), reply("done")]), ("Spoil", vec![bash("touch x"), reply("done")])];
        let model = Model::by_prompt(world, scripts);
        write(
            "../list.md",
            "# Sums\r\n- [ ] Spoil it\r\n- [x] Old\r\n- [ ] Mend it\r\n  {{ inputs.no }}\r\n",
        );
        let command = [&["do", "--each", "../list.md"][..], &CHECK].concat();
        world.hobble(&command).exits(1).says("spoil retries").says("mend passed");
        assert_eq!(states(world), ["mend ready", "spoil failed"]);
        model.assert_saw(&["{{ inputs.no }}", "under: Sums", "sh test.sh", "The check said"], &["] Old"]);

        world.hobble(&command).succeeds().says("the open task mend has this goal");
        assert_eq!(states(world).len(), 2);
    });
}
