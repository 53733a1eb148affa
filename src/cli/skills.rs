//! `loopvault skills`.

use serde_json::json;

use super::output::{self, FAINT};
use super::session::{CommandResult, Session};
use crate::contract::skills::{self, Skill};
use crate::sys::text;

pub fn run(session: &Session) -> CommandResult {
    let workspace = session.open()?;
    let skills =
        skills::load(&workspace.skill_folders(), &|name| workspace.config.secrets.contains_key(name));
    let path = |skill: &Skill| {
        skill.path.strip_prefix(workspace.vault.root()).unwrap_or(&skill.path).display().to_string()
    };
    if session.json {
        let listed = skills.iter().map(|skill| {
            let problems = [&skill.unusable[..], &skill.warnings].concat();
            json!({"name": skill.name, "description": skill.description, "path": path(skill), "usable": skill.unusable.is_empty(), "problems": problems})
        });
        output::json(&json!({"skills": listed.collect::<Vec<_>>()}));
        return Ok(true);
    }
    let rows = skills.iter().map(|skill| {
        let notes =
            skill.unusable.iter().cloned().chain(skill.warnings.iter().map(|warning| format!("({warning})")));
        let about: Vec<_> =
            [text::clip(&skill.description, 160), path(skill)].into_iter().chain(notes).collect();
        vec![
            text::clip(&skill.name, 30),
            if skill.unusable.is_empty() { "yes" } else { "no" }.to_string(),
            about.join("\n"),
        ]
    });
    if !skills.is_empty() {
        output::line(&format!("{}\n", output::table(&["Skill", "Usable", "About"], rows)));
    }
    let usable = skills.iter().filter(|skill| skill.unusable.is_empty()).count();
    let folders: Vec<_> =
        workspace.skill_folders().iter().map(|folder| folder.display().to_string()).collect();
    output::line(&format!(
        "{}, {usable} usable. {}",
        text::count(skills.len(), "skill"),
        output::paint(FAINT, &format!("Looked in {}.", folders.join(", ")))
    ));
    Ok(true)
}
