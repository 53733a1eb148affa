//! The `propose` tool: its schema for one loop, and every reason to refuse a call.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Run;
use crate::agent::{Stop, ToolSpec};
use crate::loops::define::Loop;
use crate::loops::define::keys::Key;
use crate::loops::memory::{Evidence, Ledger, Proposal};
use crate::sys::{clock, text};
use crate::tools::{self, Origin};
use crate::vault::{Untrusted, inert};

pub const NAME: &str = "propose";
/// How the refusal of a quote starts.
pub const MISQUOTE: &str = "the quote";
const MOST_QUOTES: usize = 40;

/// Only what this loop uses. Evidence comes first, so that a model quotes before it concludes.
pub fn spec(subject: &Loop) -> ToolSpec {
    let described = |text: &str| json!({"type": "string", "description": text});
    let object = |members: Map<String, Value>| json!({"type": "object", "required": members.keys().collect::<Vec<_>>(), "properties": members});
    let (rubric, fields) = (&subject.contract.rubric, subject.values().list(Key::Fields));
    let mut evidence =
        Map::from_iter([("quote".to_string(), described("exact words from the input or a tool result"))]);
    if !rubric.is_empty() {
        evidence.insert("criterion".into(), json!({"type": "string", "enum": rubric.iter().map(|criterion| &criterion.name).collect::<Vec<_>>()}));
        evidence.insert(
            "score".into(),
            json!({"type": "integer", "minimum": 0, "maximum": 10, "description": "0 to 10"}),
        );
    }
    let mut members = json!({"evidence": {"type": "array", "items": object(evidence)}, "title": {"type": "string"}, "summary": {"type": "string"}});
    let mut required = vec!["title", "summary"];
    if needs_evidence(subject) {
        members["evidence"]["minItems"] = 1.into();
        required.insert(0, "evidence");
    }
    if !fields.is_empty() {
        members["fields"] =
            object(fields.iter().map(|name| (name.clone(), json!({"type": "string"}))).collect());
        required.push("fields");
    }
    if subject.has_action() {
        members["action"] = described("the exact text to carry out");
        required.extend((!subject.has_command()).then_some("action"));
    }
    if subject.has_command() {
        members["command"] = described(if subject.has_action() {
            "a shell command to run as it stands, instead of an action"
        } else {
            "a shell command to run as it stands"
        });
    }
    ToolSpec::new(
        NAME,
        "Put one proposal before the owner, as a card to approve or reject.",
        members,
        &required,
    )
}

fn needs_evidence(subject: &Loop) -> bool {
    let names_quote = |key| subject.values().list(key).iter().any(|name| name == "quote");
    !subject.contract.rubric.is_empty() || (names_quote(Key::Fingerprint) && !names_quote(Key::Fields))
}

#[derive(Deserialize)]
struct Arguments {
    title: String,
    #[serde(default)]
    summary: String,
    #[serde(default)]
    fields: Map<String, Value>,
    #[serde(default)]
    evidence: Vec<Quoted>,
    action: Option<String>,
    command: Option<String>,
}

#[derive(Deserialize)]
struct Quoted {
    quote: String,
    criterion: Option<String>,
    #[serde(default)]
    score: Value,
}

/// Text as it will be shown, so that a script gets nothing which the owner could not see.
fn shown(what: &str, text: &str, most: usize) -> Result<String, String> {
    if text.len() > most {
        Err(format!("{what} is longer than {most} bytes"))
    } else {
        Ok(inert::visible(text).trim().to_string())
    }
}

/// Text that is carried out, and so must be shown as it is.
fn exact(what: &str, given: Option<String>) -> Result<Option<Untrusted>, String> {
    let Some(text) = given.map(|text| text.replace("\r\n", "\n")).filter(|text| !text.trim().is_empty())
    else {
        return Ok(None);
    };
    match inert::unshowable(&text) {
        Some(why) => Err(format!("the {what} cannot be shown to the owner exactly: {why}")),
        None => shown(&format!("the {what}"), &text, 32_000).map(|text| Some(Untrusted::new(text))),
    }
}

impl Run<'_> {
    pub(super) fn most_cards(&self) -> usize {
        if self.revision.is_some() { 1 } else { self.prompt.values.count(Key::MaxCards) }
    }

    /// For a job that goes on while the inbox is full: how many more cards it may make.
    pub fn room_for_cards(&self) -> usize {
        let pending = self.prompt.values.count(Key::MaxPending).saturating_sub(self.waiting);
        self.most_cards().min(pending).saturating_sub(self.cards_made())
    }

    pub fn new_proposal(&self, title: &str, summary: &str) -> Proposal {
        Proposal {
            id: self
                .revision
                .as_ref()
                .map_or_else(Proposal::new_id, |revision| revision.record.proposal.id.clone()),
            owner: self.subject.name.clone(),
            run: self.id.clone().unwrap_or_default(),
            prompt: self.prompt.name.clone(),
            title: Untrusted::new(title),
            summary: Untrusted::new(summary),
            parameters: self.prompt.values.parameters.clone(),
            ..Proposal::default()
        }
    }

    /// Skips the run while `max_pending` of the loop's cards wait.
    pub fn check_backlog(&self) -> Result<(), Stop> {
        if self.waiting == 0 || self.waiting < self.prompt.values.count(Key::MaxPending) {
            return Ok(());
        }
        Err(Stop::skipped(format!(
            "the inbox has {} from it already (max_pending)",
            text::count(self.waiting, "card")
        )))
    }

    /// The proposal, or what to tell the model.
    pub(super) fn consider(
        &self,
        arguments: &Map<String, Value>,
        ledger: &Ledger,
    ) -> Result<Proposal, String> {
        if self.cards_made() >= self.most_cards() {
            return Err(format!("max_cards is reached ({}); propose nothing more", self.most_cards()));
        }
        let Arguments { title, summary, fields, evidence, action, command } = tools::arguments(arguments)?;
        let title = text::one_line(&shown("the title", &title, 300)?);
        if title.is_empty() {
            return Err("the title is empty".into());
        }
        let mut proposal = Proposal {
            fields: self.fields(&fields)?,
            evidence: self.evidence(&evidence)?,
            action: exact("action", action.filter(|_| self.subject.has_action()))?,
            command: exact("command", command.filter(|_| self.subject.has_command()))?,
            ..self.new_proposal(&title, &shown("the summary", &summary, 8000)?)
        };
        match (&proposal.action, &proposal.command) {
            (Some(_), Some(_)) => return Err("give an action or a command, and not both".into()),
            (None, None)
                if self.subject.has_action() && self.subject.values().text(Key::ActionScript).is_none() =>
            {
                return Err("`action` is missing".into());
            }
            _ => {}
        }
        proposal.score = self.score(&proposal.evidence)?;
        self.check_history(&proposal, ledger)?;
        Ok(proposal)
    }

    fn fields(&self, given: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        let field = |name: &String| {
            let value = match given.get(name) {
                Some(Value::String(text)) => text.clone(),
                Some(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
                _ => String::new(),
            };
            match text::one_line(&shown(&format!("the field `{name}`"), &value, 2000)?) {
                value if value.is_empty() => Err(format!("the field `{name}` is missing; give it as text")),
                value => Ok((name.clone(), value.into())),
            }
        };
        self.subject.values().list(Key::Fields).iter().map(field).collect()
    }

    /// A quote with the place where this run observed it, or why it does not count.
    pub fn quoted(&self, quote: &str) -> Result<Evidence, String> {
        let (sources, quote) = (&self.gathered.sources, text::one_line(&shown("a quote", quote, 4000)?));
        let quote = if sources.find(&quote).is_ok() { &quote } else { text::unquote(&quote) };
        let origin = sources
            .find(quote)
            .map_err(|why| format!("{MISQUOTE} “{}” does not count: {why}", text::clip(quote, 80)))?;
        let (Origin::Note(source) | Origin::Other(source)) = origin;
        let in_vault = matches!(origin, Origin::Note(_));
        Ok(Evidence { quote: Untrusted::new(quote), source: source.clone(), in_vault, ..Evidence::default() })
    }

    fn evidence(&self, given: &[Quoted]) -> Result<Vec<Evidence>, String> {
        if given.len() > MOST_QUOTES {
            return Err(format!("there are more than {MOST_QUOTES} quotes"));
        }
        let contract = &self.subject.contract;
        if given.is_empty() && contract.rubric.is_empty() && needs_evidence(self.subject) {
            return Err("it has no evidence; give a quote".into());
        }
        let check = |Quoted { quote, criterion, score }: &Quoted| {
            let mut evidence = self.quoted(quote)?;
            if !contract.rubric.is_empty() {
                let name = criterion.as_deref().unwrap_or_default();
                let criterion = contract
                    .criterion(name)
                    .ok_or_else(|| format!("`{}` is not a criterion of the rubric", text::clip(name, 80)))?;
                let number = score
                    .as_f64()
                    .or(score.as_str().and_then(|text| text.trim().parse().ok()))
                    .filter(|score| (0.0..=10.0).contains(score));
                evidence.score = Some(
                    number
                        .ok_or_else(|| format!("the score for `{}` is not from 0 to 10", criterion.name))?
                        .round() as u8,
                );
                evidence.criterion = Some(criterion.name.clone());
            }
            Ok(evidence)
        };
        given.iter().map(check).collect()
    }

    /// The weighted mean of the criteria, times ten. Several quotes for one criterion are averaged.
    fn score(&self, evidence: &[Evidence]) -> Result<Option<u8>, String> {
        let (mut sum, mut weights) = (0.0, 0.0);
        for criterion in &self.subject.contract.rubric {
            let own = evidence.iter().filter(|evidence| evidence.criterion.as_ref() == Some(&criterion.name));
            let scores: Vec<_> = own.filter_map(|evidence| evidence.score.map(f64::from)).collect();
            if scores.is_empty() {
                return Err(format!("the criterion `{}` has no evidence", criterion.name));
            }
            sum += criterion.weight * scores.iter().sum::<f64>() / scores.len() as f64;
            weights += criterion.weight;
        }
        let least = self.prompt.values.number(Key::MinScore).unwrap_or_default();
        match (weights > 0.0).then(|| (sum / weights * 10.0).round()) {
            Some(score) if score < least => {
                Err(format!("its score is {score}, under the min_score of {least}"))
            }
            score => Ok(score.map(|score| score as u8)),
        }
    }

    fn check_history(&self, proposal: &Proposal, ledger: &Ledger) -> Result<(), String> {
        let values = &self.prompt.values;
        let mut facts = proposal.fields.values().filter_map(Value::as_str).chain([proposal.title.raw()]);
        if let Some(fact) = facts.find(|fact| self.subject.excluded.covers(fact)) {
            return Err(format!("“{fact}” is on the owner's excluded list"));
        }
        let target = proposal.target_key(values);
        if target.is_some() && ledger.closed_targets().any(|row| row.key.target == target) {
            return Err(format!(
                "the owner closed the target “{}” for good",
                proposal.target(values).unwrap_or_default()
            ));
        }
        let fingerprint = proposal.fingerprint(values);
        if self.gathered.proposals.iter().any(|earlier| earlier.fingerprint(values) == fingerprint) {
            return Err("it is a duplicate: you have proposed it in this run, and that card stands".into());
        }
        let since = values
            .given_duration(Key::RepeatAfter)
            .map_or(Timestamp::MIN, |wait| clock::before(clock::now(), wait));
        match ledger.proposed(&fingerprint, since, Some(&proposal.id)) {
            Some(row) => {
                Err(format!("it is a duplicate of “{}” from {}", row.subject, row.time.strftime("%Y-%m-%d")))
            }
            None => Ok(()),
        }
    }
}
