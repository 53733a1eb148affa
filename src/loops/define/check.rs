//! A loop explained in plain words, with everything that would keep it from running.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::keys::Key;
use super::{Loop, Prompt, Ready};
use crate::loops::memory::Ledger;
use crate::loops::{Workspace, builtins};
use crate::sys::{Error, clock, text};
use crate::tools::{Grants, Reach};

pub struct Explanation {
    pub name: String,
    /// The next five slots, of all its prompt notes together.
    pub next: Vec<(Timestamp, TimeZone)>,
    /// A label, and what there is to say under it.
    pub facts: Vec<(&'static str, String)>,
    pub problems: Vec<Error>,
    pub warnings: Vec<Error>,
}

pub fn explain(workspace: &Workspace, subject: &Loop) -> Explanation {
    let mut it = Explanation {
        name: subject.name.clone(),
        next: vec![],
        facts: vec![],
        problems: subject.problems.clone(),
        warnings: subject.warnings.clone(),
    };
    it.problems.extend(Ledger::load(&workspace.vault, subject).err());
    // What a note that could not be read would have said is not known, so nothing is made up.
    if subject.contract.stages.is_empty() {
        return it;
    }
    subject.prompts().for_each(|prompt| it.schedule(subject, prompt));
    it.next.sort_by_key(|(slot, _)| *slot);
    it.next.truncate(5);
    let next: Vec<_> = it.next.iter().map(|(slot, zone)| clock::local(*slot, zone)).collect();
    it.fact("Next", next.join("\n"));
    match subject.runs_elsewhere(workspace) {
        Some(machine) => it.fact(
            "Machine",
            format!("{machine}, not this one, so its model and secrets are not checked here"),
        ),
        None => it.machine(workspace, subject),
    }
    it.job(workspace, subject);
    it.grants(workspace, subject);
    it.action(workspace, subject);
    it
}

impl Explanation {
    fn fact(&mut self, label: &'static str, text: String) {
        if !text.is_empty() && !self.facts.contains(&(label, text.clone())) {
            self.facts.push((label, text));
        }
    }

    fn warn(&mut self, subject: &Loop, key: Key, message: String, fix: &str) {
        self.warnings.push(subject.blame(key, Error::new(message).fix(fix)));
    }

    fn schedule(&mut self, subject: &Loop, prompt: &Prompt) {
        let (values, zone) = (&prompt.values, prompt.values.zone());
        let under = if prompt.name.is_empty() { String::new() } else { format!(", as {}", prompt.name) };
        let Some(schedule) = values.schedule() else {
            if subject.problems.is_empty() {
                self.fact("Runs", format!("only when you say `loopvault run`{under}"));
            }
            return;
        };
        let paused = values.is_on(Key::Paused);
        let state = if paused { "; paused" } else { "" };
        self.fact(
            "Runs",
            format!(
                "{} ({}){under}{state}",
                schedule.written,
                zone.iana_name().unwrap_or("this machine's time")
            ),
        );
        let slots: Vec<_> = schedule.slots_after(clock::now(), &zone).take(5).collect();
        if slots.is_empty() {
            let past = Error::new("that time has passed").fix("Give it a new schedule, or remove it.");
            self.warnings.push(values.blame(Key::Schedule, &subject.folder, past));
        }
        self.next.extend(slots.into_iter().filter(|_| !paused).map(|slot| (slot, zone.clone())));
    }

    fn machine(&mut self, workspace: &Workspace, subject: &Loop) {
        let runs = subject.prompts().map(|prompt| (&prompt.values, Key::AllowSecrets, subject.uses_model()));
        for (values, secrets, needs_model) in runs.chain([(subject.values(), Key::ActionSecrets, false)]) {
            match Ready::gather(workspace, subject, values, secrets, needs_model) {
                Ok(ready) => {
                    let models: Vec<_> = ready
                        .models
                        .iter()
                        .map(|model| format!("{} {}", model.name, model.whereabouts()))
                        .collect();
                    self.fact("Model", models.join(", else "));
                    for key in [Key::MaxCost, Key::MaxDailyCost]
                        .into_iter()
                        .filter(|key| values.number(*key).is_some())
                    {
                        for model in ready.models.iter().filter(|model| !model.has_price()) {
                            let error = Error::new(format!(
                                "`{}` cannot count {}, whose price is not known",
                                key.name(),
                                model.name
                            ));
                            self.warnings.push(values.blame(
                                key,
                                &subject.folder,
                                error.fix("Give it input_price and output_price in the config."),
                            ));
                        }
                    }
                }
                Err(problems) => problems.into_iter().for_each(|problem| {
                    if !self.problems.contains(&problem) {
                        self.problems.push(problem);
                    }
                }),
            }
        }
    }

    fn job(&mut self, workspace: &Workspace, subject: &Loop) {
        let (values, contract) = (subject.values(), &subject.contract);
        let gate = values
            .text(Key::Gate)
            .and_then(|script| builtins::describe(workspace, workspace.builtins.gates, script).ok());
        self.fact("First", gate.unwrap_or_default());
        self.fact(
            "Job",
            values
                .text(Key::Script)
                .map(|script| format!("runs your script, with no model: {script}"))
                .unwrap_or_default(),
        );
        if contract.stages.len() > 1 {
            self.fact(
                "Stages",
                contract.stages.iter().map(|stage| stage.name.as_str()).collect::<Vec<_>>().join(", then "),
            );
        }
        self.fact(
            "Last",
            values.text(Key::Verify).map(|script| format!("runs your check: {script}")).unwrap_or_default(),
        );
        if contract.rubric.is_empty() && values.count(Key::MinScore) > 0 {
            self.warn(
                subject,
                Key::MinScore,
                "`min_score` has no effect without a rubric".into(),
                "Add a `## Rubric` section.",
            );
        }
    }

    fn grants(&mut self, workspace: &Workspace, subject: &Loop) {
        let (grants, values) = (subject.grants(), subject.values());
        self.fact("Secrets", grants.secrets.join(", "));
        if !subject.uses_model() {
            return;
        }
        let reach = Reach::bare(&workspace.vault, &workspace.config);
        let mut readable = vec![];
        for grant in &grants.read {
            let place = reach.granted(grant).ok();
            if place.as_ref().is_some_and(|place| !place.real.exists()) {
                self.warn(
                    subject,
                    Key::AllowRead,
                    format!("`{grant}` does not exist"),
                    "Correct it. Several go in a list: [One, Two].",
                );
            }
            readable.push(if place.is_some_and(|place| place.inside.as_deref() == Some("")) {
                "the whole vault"
            } else {
                grant
            });
        }
        readable.push("its own folder");
        self.fact("May read", readable.join(", "));
        self.fact("May write", "nothing; the runtime writes its runs, records and cards".into());
        let offered: Vec<_> =
            Grants::TOOLS.into_iter().filter(|tool| *tool == "fail" || grants.offers(tool)).collect();
        self.fact("Tools", offered.join(", "));
        for key in [Key::AllowTools, Key::DenyTools] {
            for pattern in values
                .list(key)
                .iter()
                .filter(|pattern| !Grants::TOOLS.iter().any(|tool| Grants::matches(pattern, tool)))
            {
                self.warn(
                    subject,
                    key,
                    format!("`{pattern}` matches no tool"),
                    &format!("The tools are {}.", Grants::TOOLS.join(", ")),
                );
            }
        }
        if grants.offers("propose") {
            let cards = text::count(values.count(Key::MaxCards), "card");
            self.fact(
                "Proposes",
                format!("up to {cards} a run, and pauses while {} wait", values.count(Key::MaxPending)),
            );
        }
    }

    fn action(&mut self, workspace: &Workspace, subject: &Loop) {
        let label = if subject.values().is_on(Key::ExecuteOnApprove) { "On Approve" } else { "On Execute" };
        match subject.values().text(Key::ActionScript) {
            Some(script) => {
                let secrets = subject.action_grants().secrets.join(", ");
                let with = if secrets.is_empty() { secrets } else { format!("\nwith the secrets {secrets}") };
                self.fact(
                    label,
                    builtins::describe(workspace, workspace.builtins.actions, script).unwrap_or_default()
                        + &with,
                );
            }
            None if subject.has_action() => self.warn(
                subject,
                Key::ActionScript,
                "nothing can carry out the `## Action` section".into(),
                "Give the loop an `action_script`.",
            ),
            None => {}
        }
    }
}
