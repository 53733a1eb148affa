//! Clearing old runs, and the bounds of the state folder.

use crate::support::*;

#[test]
fn old_runs_are_cleared_unless_cited_written_in_or_the_last_good_one() {
    let world = World::with_loop("keep_runs: 10d", "Job.");
    world.at("2027-03-01T09:00:00Z").propose("cited");
    (2..=6).for_each(|_| drop(world.run([say("Nothing.")])));
    world.edit("Loops/l/runs/2027-03-01-3/01-result.md", "Nothing.", "Nothing. My remark.");
    world.write("Loops/l/runs/2027-03-01-4/mine.md", "Mine.");
    world.edit("Loops/l/runs/2027-03-01-5/receipt.md", "kind:", "mine: keep\nkind:");
    world.write("Loops/l/runs/2020-01-01/receipt.md", "From before loopvault.");
    let before = world.files("Loops/l/runs");
    world.look("09T09:00");
    assert_eq!(world.files("Loops/l/runs"), before);
    world.look("12T09:00");
    world.look("13T09:00");
    let after = world.files("Loops/l/runs");
    let gone: Vec<_> = before.iter().filter(|path| !after.contains(path)).map(|path| &path[23..]).collect();
    assert_eq!(gone, ["-2/01-result.md", "-2/receipt.md", "-4/01-result.md", "-4/receipt.md"]);
    assert!(!world.path("Loops/l/runs/2027-03-01-2").exists());
}

#[test]
fn transcripts_before_images_and_rows_leave_the_state_folder_in_time() {
    let world = World::with_loop("allow_write: [Notes]\nkeep_runs: never", "Job.");
    let size = || {
        files_under(&world.outside("lv/state")).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    world
        .at("2027-03-01T09:00:00Z")
        .try_tool("write", json!({"path": "Notes/big.md", "content": "A line.\n".repeat(100_000)}));
    assert!(size() > 1_500_000);
    for file in files_under(&world.outside("lv/state")) {
        std::fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    for day in ["01", "02"] {
        world.at(&format!("2028-06-{day}T09:00:00Z")).cli(&["serve", "--once"]);
    }
    assert!(size() < 200_000, "{}", size());
    assert_has(world.cli(&["undo", "l/2027-03-01"]).err, "no longer has");
}
