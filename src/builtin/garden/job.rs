//! `builtin: gardener`: a report, batch cards, and the prune that a card's Done starts.

use serde::{Deserialize, Serialize};

use super::age::History;
use super::findings::{self, Garden};
use super::options::{self, NAME, Options};
use super::scan::Scan;
use super::{contradictions, offers, prune, report};
use crate::agent::Stop;
use crate::loops::Workspace;
use crate::loops::builtins::Job;
use crate::loops::define::keys::Key;
use crate::loops::define::{Loop, settings};
use crate::loops::memory::{Item, Proposal};
use crate::loops::running::{Publication, Run};
use crate::sys::{Error, Result, clock, text};
use crate::vault::{Change, Untrusted, inert, properties};

const BATCH: usize = 25;
const RESULT: &str = "01-result.md";

pub struct Gardener;

#[derive(Default, Serialize, Deserialize)]
struct Surveyed {
    /// The report's body, and the row for the table of scores.
    report: String,
    row: String,
}

impl Job for Gardener {
    fn name(&self) -> &'static str {
        NAME
    }

    fn describe(&self, subject: &Loop) -> String {
        let reading = match (self.uses_model(subject), subject.values().list(Key::AllowRead)) {
            (false, _) => "No note goes to a model",
            (true, []) => "Pairs of notes from anywhere in the vault go to the model, to find contradictions",
            (true, _) => "Pairs of notes under allow_read go to the model, to find contradictions",
        };
        format!(
            "scores the vault, writes a report, and proposes notes to move to the pruned folder. {reading}"
        )
    }

    fn check(&self, _: &Workspace, subject: &Loop) -> Vec<(Key, Error)> {
        let problems = options::stale_after(subject.values())
            .err()
            .into_iter()
            .chain(contradictions::most_pairs(subject.values()).err());
        problems.map(|error| (Key::Builtin, error)).collect()
    }

    /// The vault's usual model is not enough: sending notes anywhere is the owner's choice for this loop.
    fn uses_model(&self, subject: &Loop) -> bool {
        subject.values().source(Key::Model).is_some_and(|note| note != settings::FILE)
    }

    fn gate(&self, _: &mut Run) -> Result<(), Stop> {
        Ok(())
    }

    fn work(&self, run: &mut Run) -> Result<(), Stop> {
        if run.has_file(RESULT) {
            return Ok(());
        }
        run.step("survey");
        let workspace = run.workspace;
        let options = Options::new(&workspace.vault, Some(&workspace.settings), &run.prompt.values)
            .map_err(Stop::blocked)?;
        let garden = super::survey(&workspace.vault, &options, &|_, _| {});
        if self.uses_model(run.subject) {
            contradictions::propose(run, &garden)?;
        }
        propose_prunes(run, &garden)?;
        let mut scores =
            report::scores(&workspace.vault.text(&run.subject.path(report::SCORES))?.unwrap_or_default());
        let (headline, today) = (
            report::headline(&garden, &scores),
            run.started.to_zoned_datetime(run.prompt.values.zone()).date(),
        );
        scores.retain(|(day, _)| *day < today);
        scores.push((today, garden.score));
        let facts = [
            ("kind", "report".into()),
            ("loop", run.subject.name.clone()),
            ("created", clock::utc(clock::now())),
            ("score", garden.score.to_string()),
        ];
        run.keep_state(&Surveyed {
            report: format!(
                "{}# Garden report\n{headline}{}",
                properties::block(facts),
                report::details(&garden, &scores)
            ),
            row: format!("| {today} | {} | {} |\n", garden.score, garden.notes),
        })?;
        Ok(run.end_stage(RESULT, Untrusted::new(headline))?)
    }

    fn publish(&self, run: &mut Run) -> Result<Publication> {
        let (Surveyed { report, row }, workspace, scores) =
            (run.state(), run.workspace, run.subject.path(report::SCORES));
        let day = run.started.to_zoned_datetime(run.prompt.values.zone()).date();
        let path = workspace.vault.free_place(
            &format!("{}/{day} Garden report.md", workspace.settings.folder(Key::ReportsFolder)),
            |_| false,
        );
        let header = if workspace.vault.exists(&scores) { "" } else { report::SCORES_HEADER };
        let changes = vec![
            Change::Create { path: path.clone(), text: report },
            Change::Append { path: scores, text: format!("{header}{row}") },
        ];
        Ok(Publication { changes, notes: vec![path], ..Publication::default() })
    }

    fn act(&self, workspace: &Workspace, subject: &Loop, items: &[&Item]) -> Result<(Vec<Change>, String)> {
        let (vault, folder) = (&workspace.vault, workspace.settings.folder(Key::PrunedFolder));
        let scan =
            Scan::read(vault, &Options::new(vault, Some(&workspace.settings), subject.values())?, &|_, _| {});
        // A note that has not changed has grown no younger, whichever `param_stale_after` its run had.
        let garden = findings::find(scan, &History::ageless(), "");
        let prune::Plan { changes, moved, mended, left } =
            prune::plan(vault, &garden.scan, folder, items, |item| {
                offers::objection(&garden, subject, item)
            })?;
        let left: String = left.iter().map(|(path, why)| format!("; {path} stays, since {why}")).collect();
        Ok((
            changes,
            format!(
                "moved {} to {folder} and mended {}{left}",
                text::count(moved, "file"),
                text::count(mended, "link")
            ),
        ))
    }
}

fn propose_prunes(run: &mut Run, garden: &Garden) -> Result<()> {
    let items =
        offers::items(run.workspace, run.subject, garden, run.room_for_cards().saturating_mul(BATCH))?;
    let (folder, batches) =
        (inert::line(run.workspace.settings.folder(Key::PrunedFolder)), items.len().div_ceil(BATCH));
    for (index, batch) in items.chunks(BATCH).enumerate() {
        let part = if batches > 1 { format!(", part {} of {batches}", index + 1) } else { String::new() };
        let anchors = match batch.iter().any(|item| item.heir.is_some() && item.users > 0) {
            true => {
                " A link to a heading or a block follows the file, unless the note that stays has it too."
            }
            false => "",
        };
        let summary = format!(
            "Tick what should go, and then **Done**. Those files move to {folder}, and nothing is deleted. \
             The others are not proposed again until they change.{anchors}"
        );
        let proposal =
            run.new_proposal(&format!("Prune up to {}{part}", text::count(batch.len(), "file")), &summary);
        run.gathered.proposals.push(Proposal { items: batch.to_vec(), ..proposal });
    }
    Ok(())
}
