//! Notes whose times change and whose text does not, and notes that cannot be read.

use std::time::{Duration, SystemTime};

use super::*;

const READERS: [&str; 2] = ["gate: builtin:changed-notes", "sources: [notes]"];

#[test]
fn a_note_has_changed_only_if_its_text_has() {
    let long_ago = SystemTime::now() - Duration::from_secs(400 * 86_400);
    for reader in READERS {
        let world = World::with_loop(reader, "Job.");
        let backdate = |path: &str| fs::File::open(world.path(path)).unwrap().set_modified(long_ago).unwrap();
        for n in 0..30 {
            world.write(&format!("Notes/Old/{n}.md"), format!("Old sentence number {n}."));
            backdate(&format!("Notes/Old/{n}.md"));
        }
        world.run([say("Seen.")]);
        assert_lacks(world.mock.told(0), "Old sentence");

        let chmod = std::process::Command::new("chmod").arg("-R").arg("go-r").arg(world.path("")).status();
        assert!(chmod.unwrap().success());
        assert_ends(&world.run([]), "skipped", "");
        world.rename("Notes/Old", "Notes/Archive/Old");
        world.rename("Notes/a.md", "Notes/Archive/renamed.md");
        assert_ends(&world.run([]), "skipped", "");
        world.rename("Notes", "../backup");
        copy_folder(&world.outside("backup"), &world.path("Notes/Restored"));
        assert_ends(&world.run([]), "skipped", "");

        // Sync delivers an edit with an old date.
        world.write("Notes/Restored/Archive/Old/7.md", "Old sentence number 7. And a new one.");
        backdate("Notes/Restored/Archive/Old/7.md");
        world.run([say("Seen.")]);
        assert_has(world.mock.told(0), "And a new one.");
    }
}

#[test]
fn a_note_that_cannot_be_read_is_counted_on_each_receipt_and_on_the_board_until_it_can() {
    for reader in READERS.into_iter().chain([""]) {
        let world = World::with_loop(reader, "Job.");
        world.write("Notes/latin.md", b"caf\xe9");
        world.write("Notes/wide.md", b"\xff\xfea\0");
        for n in 0..2 {
            world.write(&format!("Notes/{n}.md"), format!("New sentence {n}."));
            let search = reader.is_empty().then(|| call("search_notes", json!({"query": "budget"})));
            let receipt = world.receipt(&world.run(search.into_iter().chain([say("Seen.")])));
            assert_has(&receipt, "unread: 2");
            assert_has(&receipt, "Notes/wide.md:1: the note is not UTF-8");
        }
        world.sweep();
        assert_eq!(unwell(&world, "2 notes cannot be read"), [0, 0], "{reader}");

        world.write("Notes/latin.md", "café");
        fs::remove_file(world.path("Notes/wide.md")).unwrap();
        world.sweep();
        assert_well(&world);
    }
}
