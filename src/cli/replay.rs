//! `loopvault replay`.

use std::num::NonZeroUsize;

use serde_json::{Value, json};

use super::output::{self, BAD, FAINT, STRONG};
use super::progress::Display;
use super::session::{CommandResult, Session};
use crate::learning::{self, Fate, Replayed};
use crate::records::decisions::Decision;
use crate::sys::{Error, interrupt, text};

/// With fewer decisions than this, even a gain of 15 points is more often missed than seen.
const ENOUGH: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// The loop's name
    #[arg(value_name = "LOOP")]
    name: String,
    /// Set a knob or a param_ for this replay; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// How many of the latest decisions to replay
    #[arg(long, value_name = "N", default_value = "100")]
    last: NonZeroUsize,
}

pub fn run(session: &Session, Arguments { name, set, last }: Arguments) -> CommandResult {
    let workspace = session.open()?;
    let definition = workspace.find_loop(&name)?;
    interrupt::catch()?;
    let mut display = Display::new(session.json);
    let replayed =
        learning::replay(&workspace, &definition, &set, last.get(), &mut |progress| display.show(progress))?;
    drop(display);

    let stopped = replayed.stop.as_ref().map(|stop| {
        let fix = stop.error.fix.as_deref().unwrap_or_default();
        (*stop.error).clone().fix(format!("{fix} The same command goes on from here.").trim())
    });
    if session.json {
        output::json(&as_json(&definition.name, &replayed, stopped.as_ref()));
    } else {
        print(&replayed);
        stopped.iter().for_each(|error| output::aside(&output::problem("stopped", BAD, error)));
    }
    Ok(stopped.is_none())
}

fn name_and_reason(fate: &Fate) -> (&'static str, Option<&str>) {
    match fate {
        Fate::Kept => ("kept", None),
        Fate::Lost => ("lost", None),
        Fate::Avoided => ("avoided", None),
        Fate::Repeated => ("repeated", None),
        Fate::Unreplayable(why) => ("unreplayable", Some(why)),
    }
}

fn as_json(loop_name: &str, replayed: &Replayed, stopped: Option<&Error>) -> Value {
    let decision = |(decision, fate): &(Decision, Fate)| {
        let (result, reason) = name_and_reason(fate);
        json!({"record": decision.record, "title": decision.title, "result": result, "reason": reason})
    };
    let mut json = json!(replayed.score());
    json["loop"] = json!(loop_name);
    json["tokens"] = json!(replayed.usage.tokens());
    json["cost"] = json!(replayed.usage.cost);
    json["stopped"] = json!(stopped);
    json["decisions"] = replayed.fates.iter().map(decision).collect();
    json
}

fn print(replayed: &Replayed) {
    if replayed.decided == 0 {
        return output::line("No card of this loop has been decided yet.");
    }
    let changed = replayed.fates.iter().filter(|(_, fate)| !matches!(fate, Fate::Kept | Fate::Repeated));
    let changed = changed.map(|(decision, fate)| {
        let (name, reason) = name_and_reason(fate);
        vec![
            name.to_string(),
            decision.title.clone() + &reason.map(|why| format!("\n({why})")).unwrap_or_default(),
        ]
    });
    let rows: Vec<_> =
        changed.chain(replayed.unjudged.iter().map(|title| vec!["unjudged".into(), title.clone()])).collect();
    if !rows.is_empty() {
        output::line(&(output::table(&[], rows) + "\n"));
    }

    let score = replayed.score();
    let cost = replayed
        .usage
        .cost
        .filter(|cost| *cost > 0.0)
        .map(|cost| format!(", ${cost:.4}"))
        .unwrap_or_default();
    let heading = format!(
        "{} of {}, {} tokens{cost}",
        score.cases,
        text::count(replayed.decided, "decision"),
        replayed.usage.tokens()
    );
    output::line(&output::paint(STRONG, &heading));
    let counts = [
        (score.kept, "kept", "approved, and proposed again"),
        (score.lost, "lost", "approved, and now left out"),
        (score.avoided, "avoided", "rejected, and now left out"),
        (score.repeated, "repeated", "rejected, and proposed again"),
        (score.unjudged, "unjudged", "proposed now, and never decided"),
        (score.unreplayable, "unreplayable", "could not be replayed fairly"),
    ];
    output::line(&output::table(
        &[],
        counts.map(|(count, name, means)| vec![count.to_string(), name.into(), means.into()]),
    ));
    if score.replayed() < ENOUGH {
        output::line(&output::paint(
            FAINT,
            "So few decisions can show a large loss, but seldom prove a gain.",
        ));
    }
}
