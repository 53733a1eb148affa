//! `loopvault show`.

use serde_json::json;

use super::output::{self, FAINT};
use super::{Outcome, Session};
use crate::loops::Workspace;
use crate::loops::memory::{Proposal, Record};
use crate::loops::running::receipt;
use crate::sys::{Error, Result, text};
use crate::vault::{markdown, names};

#[derive(clap::Args)]
pub struct Arguments {
    /// A card (c-…), a record (r-…) or a run (LOOP/DATE)
    id: String,
}

pub fn run(session: &Session, Arguments { id }: Arguments) -> Outcome {
    let workspace = session.open()?;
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
    if !id.starts_with("c-") || id.contains('/') {
        output::line(&output::table(&[], properties.map(|(key, value)| vec![key, value])));
    }
    output::line(&format!("\n{}", output::markdown(note.body())));
    Ok(true)
}

fn locate(workspace: &Workspace, id: &str) -> Result<Option<String>> {
    if id.contains('/') {
        return Ok(Some(receipt::path(&workspace.find_loop(names::parent(id))?, id)));
    }
    if Proposal::is_id(id) {
        return Ok(workspace
            .loops()?
            .iter()
            .map(|subject| Record::path(subject, id))
            .find(|path| workspace.vault.exists(path)));
    }
    match workspace.inbox().find(id)? {
        Some(pile) => Ok(Some(pile.card().note.path.clone())),
        None => workspace.inbox().filed(id),
    }
}
