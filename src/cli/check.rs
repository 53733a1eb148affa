//! `loopvault check`.

use serde_json::json;

use super::output::{self, BAD, GOOD, STRONG, WARN};
use super::{Outcome, Session};
use crate::loops::define::check::{self, Explanation};
use crate::sys::{Error, Result, clock, text};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this loop
    #[arg(value_name = "LOOP")]
    name: Option<String>,
}

#[derive(Default)]
struct Findings {
    loops: Vec<Explanation>,
    /// Those that are no one loop's.
    problems: Vec<Error>,
    warnings: Vec<Error>,
}

pub fn run(session: &Session, Arguments { name }: Arguments) -> Outcome {
    let findings = match examine(session, name.as_deref()) {
        Err(error) if !error.usage => Findings { problems: vec![error], ..Findings::default() },
        findings => findings?,
    };
    let all = |own: &[Error], of: fn(&Explanation) -> &[Error]| {
        own.iter().chain(findings.loops.iter().flat_map(of)).fold(vec![], |mut all, one| {
            all.extend((!all.contains(one)).then(|| one.clone()));
            all
        })
    };
    let (problems, warnings) =
        (all(&findings.problems, |it| &it.problems), all(&findings.warnings, |it| &it.warnings));
    if session.json {
        let loops = findings.loops.iter().map(|it| {
            let next: Vec<_> = it.next.iter().map(|(slot, zone)| clock::zoned(*slot, zone)).collect();
            json!({"name": it.name, "next": next, "problems": it.problems, "warnings": it.warnings})
        });
        output::json(
            &json!({"loops": loops.collect::<Vec<_>>(), "problems": problems, "warnings": warnings}),
        );
        return Ok(problems.is_empty());
    }
    for it in &findings.loops {
        output::line(&output::paint(STRONG, &it.name));
        if !it.facts.is_empty() {
            output::line(&output::table(
                &[],
                it.facts.iter().map(|(label, text)| vec![format!(" {label}"), text.clone()]),
            ));
        }
        print(&it.problems, &it.warnings);
        output::line("");
    }
    print(&findings.problems, &findings.warnings);
    let verdict = if problems.is_empty() {
        output::paint(GOOD, "no problems")
    } else {
        output::paint(BAD, &text::count(problems.len(), "problem"))
    };
    let rest = match (findings.loops.len(), warnings.len()) {
        (0, _) if problems.is_empty() => ". Make one with `loopvault new NAME`".to_string(),
        (_, 0) => String::new(),
        (_, count) => format!(", {}", text::count(count, "warning")),
    };
    output::line(&format!("{}, {verdict}{rest}.", text::count(findings.loops.len(), "loop")));
    Ok(problems.is_empty())
}

fn examine(session: &Session, name: Option<&str>) -> Result<Findings> {
    let workspace = session.open()?;
    let loops =
        name.map_or_else(|| workspace.loops(), |name| workspace.find_loop(name).map(|only| vec![only]))?;
    Ok(Findings {
        loops: loops.iter().map(|subject| check::explain(&workspace, subject)).collect(),
        // Every loop has the settings' problems among its own.
        problems: if loops.is_empty() { workspace.settings.problems.clone() } else { vec![] },
        warnings: [workspace.settings.warnings.clone(), workspace.inbox().scan()?.problems].concat(),
    })
}

fn print(problems: &[Error], warnings: &[Error]) {
    problems.iter().for_each(|problem| output::line(&output::problem("problem", BAD, problem)));
    warnings.iter().for_each(|warning| output::line(&output::problem("warning", WARN, warning)));
}
