//! `loopvault garden`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::output::{self, BAD, FAINT, GOOD, STRONG, WARN};
use super::session::{CommandResult, Session};
use crate::builtin::garden::{self, Finding, Garden, Options, Other};
use crate::sys::config::Config;
use crate::sys::{Error, text};
use crate::vault::Vault;
use crate::workspace::Workspace;

const LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// Any folder of notes; otherwise the vault, or this folder
    path: Option<PathBuf>,
    /// List every finding, and not only the first of each kind
    #[arg(long)]
    all: bool,
}

pub fn run(session: &Session, Arguments { path, all }: Arguments) -> CommandResult {
    let here = PathBuf::from(".obsidian").is_dir().then(|| ".".into());
    // It only reads, so it may do so in a vault that is not set up here.
    let around = || Workspace::around().into_iter().next();
    let root = match path.or(session.vault.clone()).or(here).or_else(around) {
        Some(root) => root,
        None => Workspace::find(None, &Config::load()?)?.unwrap_or(".".into()),
    };
    if !root.is_dir() {
        return Err(Error::usage("this is not a folder")
            .file(root.display())
            .fix("Give the vault's folder."));
    }
    let (vault, folder) = garden::enclosing(Vault::at(&root)?);
    let style = ProgressStyle::with_template("Reading {pos} of {len} files {wide_bar}")
        .unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::no_length().with_style(style);
    let start = Instant::now();
    let garden = garden::survey(&vault, &Options::of(&vault)?.within(folder), &|done, total| {
        if done % 256 == 0 && start.elapsed() > Duration::from_millis(500) {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    });
    bar.finish_and_clear();
    if session.json {
        let costs: Vec<_> = garden
            .costs
            .iter()
            .map(|(kind, count, points)| json!({"kind": kind, "count": count, "points": points}))
            .collect();
        output::json(
            &json!({"notes": garden.notes, "score": garden.score, "costs": costs, "findings": garden.findings, "skipped": garden.skipped()}),
        );
    } else {
        print(&garden, if all { usize::MAX } else { LISTED });
    }
    Ok(true)
}

fn line(finding: &Finding) -> String {
    let other = finding.other.iter().map(|other| match other {
        Other::Target(target) => format!(" “{target}”"),
        Other::File(path) => format!(" {path}"),
    });
    let also =
        (!finding.also.is_empty()).then(|| format!(", with {}", text::count(finding.also.len(), "other")));
    let rest: String =
        other.chain(also).chain(finding.likely.iter().map(|path| format!(". Perhaps {path}"))).collect();
    format!(
        "  {}  {}",
        output::safe(&finding.path),
        output::paint(FAINT, &format!("{}{rest}", finding.reason))
    )
}

fn print(garden: &Garden, most: usize) {
    let section = |heading: &str, lines: Vec<String>| {
        output::line(&output::paint(STRONG, heading));
        lines.iter().take(most).for_each(|line| output::line(line));
        output::line(&if lines.len() > most {
            format!("  and {} more; --all lists them\n", lines.len() - most)
        } else {
            String::new()
        });
    };
    for (kind, ..) in &garden.costs {
        section(
            kind.about().0,
            garden.findings.iter().filter(|finding| finding.kind == *kind).map(line).collect(),
        );
    }
    if !garden.skipped().is_empty() {
        section(
            "Not read",
            garden
                .skipped()
                .iter()
                .map(|problem| format!("  {}", output::safe(&problem.summary())))
                .collect(),
        );
    }
    garden.caveat().into_iter().for_each(|caveat| output::line(&format!("{caveat}\n")));
    let style = match garden.score {
        85.. => GOOD,
        60.. => WARN,
        _ => BAD,
    };
    let skipped = Some(garden.skipped().len())
        .filter(|count| *count > 0)
        .map(|count| format!(", with {count} not read"));
    output::line(&format!(
        "{} for {}{}.",
        output::paint(style, &format!("{} of 100", garden.score)),
        text::count(garden.notes, "note"),
        skipped.unwrap_or_default()
    ));
    let costs = garden.costs.iter().map(|(kind, count, points)| {
        vec![format!(" -{points}"), kind.about().0.to_string(), count.to_string()]
    });
    if !garden.costs.is_empty() {
        output::line(&output::table(&[], costs));
    }
}
