//! `builtin: failure-watcher`. Code decides what has escalated, a model diagnoses it with quotes that
//! are checked, and one card takes the place of the plain alerts. With no model, those stand.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::agent::{Stop, ToolSpec};
use crate::inbox::{self, Draft, Kind};
use crate::loops::alert::{self, Alert};
use crate::loops::builtins::Job;
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::Evidence;
use crate::loops::running::{Mark, Publication, Run, backoff, receipt, sections};
use crate::loops::{Workspace, cards};
use crate::sys::journal::{RunRow, Stage};
use crate::sys::status::Status;
use crate::sys::{Error, Result, clock, text};
use crate::tools::{self, Origin};
use crate::vault::{Untrusted, inert, markdown};

const NAME: &str = "failure-watcher";
const USUAL_FAILURES: usize = 2;
/// Loops in one diagnosis. The next run takes the rest.
const MOST_LOOPS: usize = 5;
/// How long a line of the gate's is no news.
const REMEMBERED: Duration = Duration::from_secs(7 * 86_400);
const ROLE: &str = "You diagnose failures of your owner's scheduled jobs, for somebody who reads on a phone.";

pub struct FailureWatcher;

#[derive(Default, Serialize, Deserialize)]
struct Case {
    /// Each failing loop's name, how often it has failed, and its latest receipt.
    loops: Vec<(String, usize, Option<String>)>,
    /// What the gate printed, if that is new.
    printed: String,
    diagnosis: Option<Diagnosis>,
}

#[derive(Serialize, Deserialize)]
struct Diagnosis {
    title: Untrusted,
    summary: Untrusted,
    #[serde(default)]
    fix: Untrusted,
    evidence: Vec<Evidence>,
}

fn threshold(subject: &Loop) -> Result<usize> {
    subject.values().count_parameter("failures", USUAL_FAILURES, 1..=50)
}

/// The runs of a loop that have gone wrong since its last good one, newest first.
fn failures(workspace: &Workspace, name: &str) -> Result<Vec<RunRow>> {
    let rows =
        workspace.journal.history(name, 2000)?.into_iter().filter(|row| row.kind == "run" && !row.is_open());
    let since_good = rows.take_while(|row| row.stage != Stage::Ended(Status::Ok));
    // A later skip shows that the gate works again.
    let mut has_skipped = false;
    let counts = |row: &RunRow| {
        let says = |words| row.reason.as_ref().is_some_and(|reason| reason.contains(words));
        has_skipped |= row.stage == Stage::Ended(Status::Skipped) && !says(backoff::REASON);
        !(matches!(row.stage, Stage::Ended(Status::Skipped | Status::Missed))
            || has_skipped && says("`gate`"))
    };
    Ok(since_good.filter(counts).collect())
}

impl Job for FailureWatcher {
    fn name(&self) -> &'static str {
        NAME
    }

    fn describe(&self, subject: &Loop) -> String {
        let times = threshold(subject).unwrap_or(USUAL_FAILURES);
        format!(
            "diagnoses a loop here that has failed {} running, and whatever its gate prints",
            text::count(times, "time")
        )
    }

    fn check(&self, _: &Workspace, subject: &Loop) -> Vec<(Key, Error)> {
        threshold(subject).err().map(|error| (Key::Builtin, error)).into_iter().collect()
    }

    fn gate(&self, run: &mut Run) -> Result<(), Stop> {
        // A gate that fails is one more failure, and must not keep the others from being seen.
        if let Err(stop) = run.read_gate() {
            run.time_left()?;
            run.gathered.input.text = format!("The watcher's own {}", stop.error.message);
            run.observe(Origin::Other("the gate".into()), &stop.error.message);
        }
        let (workspace, scope, mut case) = (run.workspace, run.gate_scope(), Case::default());
        let is_new = |run: &mut Run, key: String, value: String| {
            let is_new = workspace.journal.mark(&scope, &key)?.as_ref() != Some(&value);
            run.gathered.input.marks.extend(is_new.then_some(Mark { key, value, text: None }));
            Ok::<_, Error>(is_new)
        };
        let printed = unseen_lines(run)?;
        let room = run.ready.room().unwrap_or(usize::MAX).min(30_000);
        case.printed = tail(&printed, room).to_string();
        let mut told = vec![("## What the gate printed".to_string(), case.printed.clone())];
        for other in workspace.loops()?.iter().filter(|other| other.job.is_none_or(|job| job.name() != NAME))
        {
            let rows = failures(workspace, &other.name)?;
            if rows.len() < threshold(run.subject)?
                || case.loops.len() == MOST_LOOPS
                || other.runs_elsewhere(workspace).is_some()
            {
                continue;
            }
            // One diagnosis until the loop has had a good run again.
            if is_new(
                run,
                format!("loop/{}", other.name),
                format!("{:?}", workspace.journal.last_good(&other.name, &rows[0].prompt)?),
            )? {
                let (path, account) = account(workspace, other, &rows);
                let origin = path
                    .clone()
                    .map_or_else(|| Origin::Other(format!("the runs of {}", other.name)), Origin::Note);
                let account = run.ready.redactor.clean(&text::clip(&account, room / 2));
                run.observe(origin, &account);
                told.push((
                    format!("## {} has failed {} running", other.name, text::count(rows.len(), "time")),
                    account,
                ));
                case.loops.push((other.name.clone(), rows.len(), path));
            }
        }
        if case.loops.is_empty() && case.printed.is_empty() {
            return Err(run.nothing_to_do("nothing has escalated"));
        }
        run.gathered.input.text =
            sections(told.iter().map(|(heading, text)| (heading.as_str(), text.clone())));
        Ok(run.keep_state(&case)?)
    }

    fn work(&self, run: &mut Run) -> Result<(), Stop> {
        let mut case: Case = run.state();
        if case.diagnosis.is_some() {
            return Ok(());
        }
        // The gate's news must not wait for a model.
        let error = Error::new(tail(&case.printed, 1500));
        let diagnosis = diagnose(run).inspect_err(|_| {
            let (title, cause) = (printed_title(run), text::digest([&case.printed]));
            if !case.printed.is_empty() && !run.is_dry() {
                let alert = Alert { owner: &run.subject.name, title, cause, error: &error, more: None };
                drop(run.workspace.writer().and_then(|writer| alert.raise(run.workspace, &writer)));
            }
        })?;
        let result = Untrusted::new(format!(
            "{}\n\n{}\n\n{}",
            diagnosis.title.raw(),
            diagnosis.summary.raw(),
            diagnosis.fix.raw()
        ));
        case.diagnosis = Some(diagnosis);
        run.keep_state(&case)?;
        Ok(run.end_stage("01-diagnosis.md", result)?)
    }

    fn publish(&self, run: &mut Run) -> Result<Publication> {
        let (Case { loops, printed, diagnosis }, mut out) = (run.state(), Publication::default());
        let Some(Diagnosis { title, summary, fix, evidence }) = diagnosis else { return Ok(out) };
        let failing = loops.iter().map(|(name, count, path)| {
            let receipt =
                path.iter().map(|path| format!(" · {}", inert::link(path, "Receipt"))).collect::<String>();
            format!("- **{}** failed {} running{receipt}", inert::line(name), text::count(*count, "time"))
        });
        let advice = if fix.raw().trim().is_empty() {
            String::new()
        } else {
            format!("**What to do:** {}", fix.prose())
        };
        let mut blocks = vec![format!("# {}\n{}", title.line(), summary.prose()), advice];
        blocks.extend(evidence.iter().map(|evidence| cards::quotation(evidence, "")));
        blocks.extend([
            failing.collect::<Vec<_>>().join("\n"),
            "*A model wrote this diagnosis. Code checked its quotes.*".into(),
        ]);
        blocks.retain(|block| !block.is_empty());
        out.issue(
            run.workspace,
            &Draft::new(inbox::new_id(), Kind::Alert, &run.subject.name, title.raw(), blocks.join("\n\n")),
        );
        let statuses = [Status::Failed, Status::Blocked, Status::Interrupted];
        let plain = loops.iter().flat_map(|(name, ..)| statuses.map(|status| alert::title(name, status)));
        let plain: Vec<_> = plain.chain((!printed.is_empty()).then(|| printed_title(run))).collect();
        let inbox = run.workspace.inbox();
        for pile in
            inbox.scan()?.piles.iter().filter(|pile| {
                pile.card().note.get("cause").is_some() && plain.contains(&pile.card().title())
            })
        {
            out.changes.extend(inbox.file_away(pile));
        }
        Ok(out)
    }
}

fn tail(text: &str, bytes: usize) -> &str {
    text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..].trim()
}

/// The gate's lines that it has not printed lately, whatever their times and other numbers.
fn unseen_lines(run: &mut Run) -> Result<String> {
    const SEEN: &str = "seen";
    let (now, printed) = (clock::now(), std::mem::take(&mut run.gathered.input.text));
    let mut seen: BTreeMap<String, Timestamp> = run.workspace.journal.load(&run.gate_scope(), SEEN)?;
    seen.retain(|_, time| clock::between(*time, now) < REMEMBERED);
    let shape = |line: &str| {
        text::digest(line.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit())))
    };
    let new: Vec<_> = tail(&printed, 200_000)
        .lines()
        .filter(|line| !line.trim().is_empty() && !seen.contains_key(&shape(line)))
        .collect();
    seen.extend(new.iter().map(|line| (shape(line), now)));
    run.gathered.input.marks.push(Mark { key: SEEN.into(), value: json!(seen).to_string(), text: None });
    Ok(new.join("\n"))
}

fn printed_title(run: &Run) -> String {
    format!("{} found something", run.subject.name)
}

/// The latest receipt's path, and what is known of the failures.
fn account(workspace: &Workspace, subject: &Loop, rows: &[RunRow]) -> (Option<String>, String) {
    let line = |row: &RunRow| {
        let reason = text::clip(row.reason.as_deref().unwrap_or_default(), 800);
        format!("{} {}: {reason}\n", clock::utc(row.started.unwrap_or(row.noticed)), row.stage.name())
    };
    let path = rows.iter().find_map(|row| row.run.as_ref()).map(|run| receipt::path(subject, run));
    let receipt = path.as_ref().and_then(|path| workspace.vault.note(path).ok().flatten());
    let receipt =
        receipt.map(|note| note.body().lines().map(markdown::reading).collect::<Vec<_>>().join("\n"));
    let keys = [Key::Gate, Key::Script, Key::Verify, Key::Model]
        .into_iter()
        .filter(|key| *key != Key::Model || subject.uses_model());
    let keys = keys.filter_map(|key| Some(format!("{}: {}\n", key.name(), subject.values().text(key)?)));
    let parts = [
        ("", rows.iter().take(3).map(line).collect()),
        ("Its contract has:", keys.collect()),
        ("Its latest receipt:", text::clip(&receipt.unwrap_or_default(), 2000)),
    ];
    (path, sections(parts))
}

fn diagnose(run: &mut Run) -> Result<Diagnosis, Stop> {
    let described = |text: &str| json!({"type": "string", "description": text});
    let quote = json!({"type": "object", "properties": {"quote": described("exact words from the input or a tool result")}, "required": ["quote"]});
    let members = json!({
        "evidence": {"type": "array", "items": quote, "minItems": 1},
        "title": described("the job and the likely cause, in a few words"),
        "summary": described("what is wrong and why, in two sentences"),
        "fix": described("what the owner should do"),
    });
    let spec = ToolSpec::new(
        "propose",
        "Give the owner your diagnosis. This ends your work.",
        members,
        &["evidence", "title", "summary", "fix"],
    );
    let first = sections([
        ("# Failures", run.gathered.input.text.clone()),
        ("# Now", "Find the likely cause. Call propose once, quoting the lines that show it.".into()),
    ]);
    let mut kit = run.kit()?;
    run.fill(&mut kit, spec, (ROLE, first), |run, arguments| {
        let Diagnosis { title, summary, fix, evidence } = tools::arguments(arguments)?;
        if evidence.is_empty() || title.raw().trim().is_empty() {
            return Err("it needs a title and a quote".into());
        }
        let clip = |text: Untrusted, most| Untrusted::new(text::clip(text.raw().trim(), most));
        let evidence =
            evidence.iter().take(5).map(|given| run.quoted(given.quote.raw())).collect::<Result<_, _>>()?;
        Ok(Diagnosis {
            title: clip(title, 200),
            summary: clip(summary, 2000),
            fix: clip(fix, 2000),
            evidence,
        })
    })
}
