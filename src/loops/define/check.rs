//! A loop explained in plain words, with everything that would keep it from running.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::keys::{FOR_ACTION, FOR_RUN, GrantKeys, Key};
use super::{Loop, Prompt, Ready};
use crate::loops::kit::Kit;
use crate::loops::memory::Ledger;
use crate::loops::reporting::notify;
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
    it.warnings.extend(
        subject
            .job
            .iter()
            .filter(|_| subject.problems.is_empty())
            .flat_map(|job| job.doubts(workspace, subject)),
    );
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
        let warning = subject.blame(key, Error::new(message).fix(fix));
        self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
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
        for prompt in subject.prompts() {
            self.fact("Notifies", notify::describe(workspace, &prompt.values));
            self.warnings.extend(
                notify::warning(workspace, subject, &prompt.values).filter(|it| !self.warnings.contains(it)),
            );
            let problems = notify::problems(workspace, subject, &prompt.values);
            self.problems.extend(
                problems.into_iter().filter(|problem| !self.problems.contains(problem)).collect::<Vec<_>>(),
            );
        }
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
        self.fact("Job", subject.job.map(|job| job.describe(subject)).unwrap_or_default());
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
        let (grants, values) = (subject.grants(FOR_RUN), subject.values());
        if !subject.uses_model() {
            return self.fact("Secrets", grants.secrets.join(", "));
        }
        let mut shown = grants.clone();
        shown
            .read
            .extend((!grants.read.iter().any(|grant| grant == ".")).then(|| "its own folder".to_string()));
        shown.write.extend(grants.write.is_empty().then(|| "nothing".to_string()));
        shown.describe().into_iter().for_each(|(label, text)| self.fact(label, text));
        self.fact("Context", values.list(Key::Context).join(", "));
        self.fact("Skills", values.list(Key::Skills).join(", "));
        let tools = self.try_grants(workspace, subject, FOR_RUN).into_iter().chain(
            Grants::PUBLISHING
                .iter()
                .filter(|tool| grants.offers(tool) && subject.job.is_none())
                .map(|tool| tool.to_string()),
        );
        self.fact("Tools", tools.chain(["fail".to_string()]).collect::<Vec<_>>().join(", "));
        if grants.offers("propose") && subject.job.is_none() {
            let cards = text::count(values.count(Key::MaxCards), "card");
            self.fact(
                "Proposes",
                format!("up to {cards} a run, and pauses while {} wait", values.count(Key::MaxPending)),
            );
        }
    }

    /// Sets the tools up as a run would, which tests the sandbox and starts MCP servers. Gives their names.
    fn try_grants(&mut self, workspace: &Workspace, subject: &Loop, keys: &GrantKeys) -> Vec<String> {
        let (grants, values) = (subject.grants(keys), subject.values());
        let mut names: Vec<_> = Grants::TOOLS
            .iter()
            .filter(|tool| !Grants::PUBLISHING.contains(tool) && grants.offers(tool))
            .map(|tool| tool.to_string())
            .collect();
        let ready = Ready::gather(workspace, subject, values, keys.secrets, false).ok();
        if let Some(mut ready) =
            ready.filter(|_| subject.problems.is_empty() && subject.runs_elsewhere(workspace).is_none())
        {
            match Kit::new(
                workspace,
                subject,
                values,
                keys,
                &mut ready,
                &format!("check-{}", std::process::id()),
            ) {
                Ok(kit) => names = kit.tools.specs().into_iter().map(|spec| spec.name).collect(),
                Err(problem) if self.problems.contains(&problem) => {}
                Err(problem) => self.problems.push(problem),
            }
            self.fact(
                "Sandbox",
                if grants.offers("exec") && self.problems.is_empty() {
                    "tested, and it holds".into()
                } else {
                    String::new()
                },
            );
        }
        let known =
            || Grants::TOOLS.into_iter().chain(["fail", "done"]).chain(names.iter().map(String::as_str));
        for (key, pattern) in [keys.tools, Key::DenyTools]
            .into_iter()
            .flat_map(|key| values.list(key).iter().map(move |pattern| (key, pattern)))
        {
            let is_servers = pattern.contains("__")
                && (key == Key::DenyTools
                    || !self.problems.is_empty()
                    || subject.runs_elsewhere(workspace).is_some());
            if !is_servers && !known().any(|tool| Grants::matches(pattern, tool)) {
                self.warn(
                    subject,
                    key,
                    format!("`{pattern}` matches no tool"),
                    &format!("The tools are {}, and SERVER__TOOL.", Grants::TOOLS.join(", ")),
                );
            }
        }
        self.doubt_grants(workspace, subject, keys, &grants);
        names
    }

    fn doubt_grants(&mut self, workspace: &Workspace, subject: &Loop, keys: &GrantKeys, grants: &Grants) {
        let reach = Reach::bare(&workspace.vault, &workspace.config);
        for grant in
            grants.read.iter().filter(|grant| reach.granted(grant).is_ok_and(|place| !place.real.exists()))
        {
            self.warn(
                subject,
                keys.read,
                format!("`{grant}` does not exist"),
                "Correct it. Several go in a list: [One, Two].",
            );
        }
        if grants.offers("web_fetch") && grants.hosts.is_empty() {
            self.warn(
                subject,
                keys.tools,
                "`web_fetch` has no host to fetch from".into(),
                &format!("List some in `{}`.", keys.hosts.name()),
            );
        }
        if grants.reaches_any_host()
            && ![&grants.read, &grants.write, subject.values().list(Key::Context)]
                .iter()
                .all(|notes| notes.is_empty())
        {
            let key = match grants.hosts.iter().any(|host| host == "*") {
                _ if grants.opens_shell() && grants.network => keys.network,
                true if grants.offers("web_fetch") => keys.hosts,
                _ => keys.commands,
            };
            let message = "the loop can both read private notes and reach any host, so a web page could talk it into sending them out";
            self.warn(
                subject,
                key,
                message.into(),
                "List the hosts that it needs, give each command's subcommand too, or let it read less.",
            );
        }
    }

    fn action(&mut self, workspace: &Workspace, subject: &Loop) {
        let script = subject.values().text(Key::ActionScript);
        let mut lines = vec![];
        lines.extend(script.map(|script| {
            builtins::describe(workspace, workspace.builtins.actions, script).unwrap_or_default()
        }));
        lines
            .extend(subject.has_command().then(|| "runs a command exactly as its card shows it".to_string()));
        let has_agent = subject.has_action() && script.is_none();
        if has_agent || subject.has_command() {
            let tools = self.try_grants(workspace, subject, FOR_ACTION).join(", ");
            lines.extend(has_agent.then(|| format!("hands an action to an agent, with {tools}")));
        }
        let granted = subject
            .grants(FOR_ACTION)
            .describe()
            .into_iter()
            .filter(|(label, _)| has_agent || subject.has_command() || *label == "Secrets");
        lines.extend(granted.map(|(label, text)| format!("{}: {text}", label.to_lowercase())));
        self.fact(
            if subject.values().is_on(Key::ExecuteOnApprove) { "On Approve" } else { "On Execute" },
            lines.join("\n"),
        );
    }
}
