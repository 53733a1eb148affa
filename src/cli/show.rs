//! `loopvault show`.

use serde_json::json;

use super::output::{self, FAINT};
use super::run_log;
use super::session::{CommandResult, Session};
use crate::records::{Record, receipt};
use crate::sys::id::{CardId, RecordId, RunId};
use crate::sys::{Error, Result, text};
use crate::vault::{VaultPath, markdown};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Arguments {
    /// A card (c-…), a record (r-…) or a run (LOOP/DATE)
    id: String,
    /// Print what a run did in full: its prompts, requests, calls and results
    #[arg(long)]
    log: bool,
}

pub fn run(session: &Session, Arguments { id, log }: Arguments) -> CommandResult {
    let workspace = session.open()?;
    if log {
        return run_log::show(session, &workspace, &id).map(|()| true);
    }

    let note = locate(&workspace, &id)?.map(|path| workspace.vault.note(&path)).transpose()?.flatten();
    let note = note.ok_or_else(|| {
        Error::new(format!("there is no card, record or finished run `{id}`"))
            .fix("`loopvault inbox` lists the cards.")
    })?;
    let properties = note
        .properties
        .iter()
        .filter_map(|property| Some((property.key.clone(), property.value.text()?.to_string())));
    if session.json {
        let title =
            note.outline().headings.first().map(|heading| text::one_line(&markdown::reading(&heading.text)));
        let properties: serde_json::Map<_, _> = properties.map(|(key, value)| (key, value.into())).collect();
        output::json(
            &json!({"id": id, "path": note.path, "title": title, "properties": properties, "body": note.body()}),
        );
        return Ok(true);
    }
    output::line(&output::paint(FAINT, &note.path));
    if CardId::parse(&id).is_none() || RunId::parse(&id).is_some() {
        output::line(&output::table(&[], properties.map(|(key, value)| vec![key, value])));
    }
    output::line(&format!("\n{}", output::markdown(note.body())));
    Ok(true)
}

fn locate(workspace: &Workspace, id: &str) -> Result<Option<VaultPath>> {
    if let Some(run) = RunId::parse(id) {
        return Ok(Some(receipt::path(&workspace.find_loop(run.loop_name())?, &run)));
    }
    if let Some(id) = &RecordId::parse(id) {
        return Ok(workspace
            .loops()?
            .iter()
            .map(|definition| Record::path(definition, id))
            .find(|path| workspace.vault.exists(path)));
    }
    let Some(id) = &CardId::parse(id) else { return Ok(None) };
    match workspace.inbox().find(id)? {
        Some(copies) => Ok(Some(copies.card().note.path.clone())),
        None => workspace.inbox().filed(id),
    }
}
