//! Lists the interrupted runs that can go on, and gives up those that no longer can.

use tracing::debug;

use crate::contract::Loop;
use crate::contract::keys::Key;
use crate::run::{checkpoint, interrupted};
use crate::sys::Result;
use crate::sys::journal::RowEnd;
use crate::sys::status::Status;
use crate::workspace::Workspace;
use crate::workspace::notice::{NoticeKind, ScanResult};
use crate::workspace::work::{Task, Work};

pub fn plan(workspace: &Workspace, loops: &[Loop], found: &mut ScanResult) -> Result<()> {
    for row in workspace.journal.suspended()? {
        let give_up = |why| workspace.journal.give_up(row.id, &RowEnd::new(Status::Interrupted, why));
        let is_its_loop =
            |definition: &&Loop| definition.name == row.loop_name && definition.runs_elsewhere().is_none();
        let Some(definition) = loops.iter().find(is_its_loop) else {
            give_up("it did not resume, since its loop is gone from this machine")?;
            continue;
        };

        let values = &definition.prompt_or_main(&row.prompt).values;
        let is_paused = values.is_on(Key::Paused);
        if checkpoint::is_too_late(&row, values) {
            let why = "it was stopped before it ended, and could not resume within catch_up";
            if row.slot.is_some() && !is_paused {
                interrupted::raise_alert(workspace, &workspace.writer()?, definition, &row, why)?;
            }
            give_up(why)?;
        } else if let Some(again) = row.waits_until() {
            found.scan_again_at(again);
            found.tell(NoticeKind::Waiting, Some(&row.loop_name), row.reason.unwrap_or_default());
        } else if !is_paused && definition.problems.is_empty() {
            debug!(name = definition.name, "an interrupted run can resume");
            found.work.push(Work::new(definition, Task::Due(row.id)));
        }
    }
    Ok(())
}
