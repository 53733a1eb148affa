//! `loopvault new`.

use clap::builder::{PossibleValue, PossibleValuesParser};
use serde_json::json;

use super::output::{self, GOOD};
use super::session::{CommandResult, Session};
use crate::app::templates::{self, TEMPLATES};
use crate::vault::names;

#[derive(clap::Args)]
pub struct Arguments {
    /// The loop's name, which is also its folder's
    name: String,
    /// What to start from; otherwise the template of the same name, or blank
    #[arg(long, value_parser = PossibleValuesParser::new(TEMPLATES.iter().map(|it| PossibleValue::new(it.name).help(it.about))))]
    template: Option<String>,
}

pub fn run(session: &Session, Arguments { name, template }: Arguments) -> CommandResult {
    let created = templates::create(&session.open()?, &name, template.as_deref())?;
    let name = names::unnumbered(&name);
    if session.json {
        output::json(&json!({"name": name, "created": created}));
        return Ok(true);
    }
    created.iter().for_each(|path| output::line(&format!("{} {path}", output::paint(GOOD, "created"))));
    let word = if name.contains(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)) {
        format!("\"{name}\"")
    } else {
        name.to_string()
    };
    output::line(&format!(
        "\nRead it and make it yours. `loopvault check {word}` explains it, and `loopvault run {word}` tries it."
    ));
    Ok(true)
}
