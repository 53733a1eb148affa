//! The end of a run. Only here is a status decided, and anything published.

use super::receipt::{self, Receipt};
use super::{Purpose, Run};
use crate::agent::{Stop, Usage};
use crate::inbox::{self, Draft, Kind};
use crate::loops::alert::{self, Alert};
use crate::loops::builtins::Account;
use crate::loops::define::Loop;
use crate::loops::memory::{Ledger, Proposal, Record, RowKey};
use crate::loops::{Workspace, cards};
use crate::sys::status::Status;
use crate::sys::{Context, Error, Result, text};
use crate::vault::{Change, Untrusted, inert};

const SECOND_LOOK: &str = "second-look";

pub struct Report {
    pub owner: String,
    pub purpose: Purpose,
    /// `None` for a run that made no folder.
    pub run: Option<String>,
    pub status: Status,
    pub error: Option<Error>,
    /// The id and the path of each card that it issued, alerts aside.
    pub cards: Vec<(String, String)>,
    pub alert: Option<String>,
    pub receipt: Option<String>,
    /// The last stage's reply, or the script's output.
    pub result: Option<Untrusted>,
    pub remarks: Vec<String>,
    pub usage: Usage,
    /// A builtin job's.
    pub output: Option<serde_json::Value>,
    /// For a dry run, what it would have written.
    pub planned: Option<Vec<Change>>,
}

impl Report {
    pub fn unstarted(owner: &str, status: Status, error: &Error) -> Self {
        let (run, cards, alert, receipt, result, remarks, usage, planned) = Default::default();
        Self {
            owner: owner.to_string(),
            purpose: Purpose::Run,
            run,
            status,
            error: Some(error.clone()),
            cards,
            alert,
            receipt,
            result,
            remarks,
            usage,
            output: None,
            planned,
        }
    }
}

#[derive(Default)]
pub struct Publication {
    /// In the order in which they are written.
    pub changes: Vec<Change>,
    /// The id and the path of each card among them.
    pub cards: Vec<(String, String)>,
    /// Other notes among them that the receipt should link to.
    pub notes: Vec<String>,
}

impl Publication {
    fn then(self, more: Self) -> Self {
        let Self { changes, cards, notes } = self;
        Self {
            changes: [changes, more.changes].concat(),
            cards: [cards, more.cards].concat(),
            notes: [notes, more.notes].concat(),
        }
    }

    pub fn issue(&mut self, workspace: &Workspace, draft: &Draft) {
        let card = workspace.inbox().issue(draft);
        self.cards.push((draft.id.clone(), card.path().to_string()));
        self.changes.push(card);
    }
}

impl Run<'_> {
    pub fn finish(mut self, outcome: Result<(), Stop>) -> Result<Report> {
        let stop = outcome.err().map(|mut stop| {
            stop.error.message = self.ready.redactor.clean(&stop.error.message);
            stop
        });
        // What could not be published is a failure like any other, with a receipt and an alert.
        let mut report = match self.conclude(stop.as_ref()) {
            Err(error) if stop.is_none() => self.conclude(Some(&error.into())),
            concluded => concluded,
        };
        if let Some(row) = self.row {
            self.close(row, &mut report)?;
        }
        report
    }

    fn conclude(&mut self, stop: Option<&Stop>) -> Result<Report> {
        let (workspace, subject, status) =
            (self.workspace, self.subject, stop.map_or(Status::Ok, |stop| stop.status));
        let mut report = Report {
            purpose: self.purpose,
            error: stop.map(|stop| (*stop.error).clone()),
            result: self.gathered.files.last().map(|(_, text)| text.clone()),
            remarks: self.gathered.remarks.clone(),
            usage: self.gathered.usage,
            ..Report::unstarted(&subject.name, status, &Error::new(""))
        };
        report.output = self.account(status).map(|account| account.output);
        if status == Status::Skipped && self.revision.is_none() && self.id.is_none() {
            return self.save_marks().map(|()| report);
        }
        let written = self.write_out(stop, &mut report);
        if let Some(stop) =
            stop.filter(|stop| matches!(stop.status, Status::Failed | Status::Blocked) && !self.is_dry())
        {
            let what = match self.purpose {
                Purpose::Action => format!("An action of {}", subject.name),
                Purpose::Ticket => format!("A ticket for {}", subject.name),
                _ => subject.name.clone(),
            };
            let title = alert::title(&what, status);
            let more = report.receipt.clone().map(|receipt| (receipt, "Receipt"));
            report.alert =
                Alert { owner: &subject.name, title, cause: stop.cause.clone(), error: &stop.error, more }
                    .raise_offering(
                        workspace,
                        &workspace.writer()?,
                        self.account(status).and_then(|account| account.offer),
                    )?;
        }
        match written {
            Err(error) if stop.is_none() => return Err(error),
            Err(error) => report.remarks.push(format!("The receipt could not be written: {error}")),
            Ok(()) if stop.is_none() && self.purpose == Purpose::Run && !self.is_dry() => {
                // The run is published, and stays good even if the journal cannot take these.
                let noted = self.save_marks().and_then(|()| alert::all_clear(workspace, &subject.name));
                report.remarks.extend(noted.err().map(|error| error.to_string()));
            }
            Ok(()) => {}
        }
        Ok(report)
    }

    fn account(&self, status: Status) -> Option<Account> {
        self.subject.job.filter(|_| self.purpose == Purpose::Run)?.account(self, status)
    }

    /// Publishes, and writes the receipt, in one commit.
    fn write_out(&mut self, stop: Option<&Stop>, report: &mut Report) -> Result<()> {
        let (workspace, subject, id) = (self.workspace, self.subject, self.open_folder()?);
        report.run = Some(id.clone());
        let writer = self.row.map(|_| workspace.writer()).transpose()?;
        let job = subject.job.filter(|_| stop.is_none() && self.purpose == Purpose::Run);
        // A job's own come first, so that if the owner's notes have changed under it, nothing is published.
        let own = job.map(|job| job.publish(self)).transpose()?.unwrap_or_default();
        if let Some(Account { states, output, .. }) = self.account(report.status) {
            (self.gathered.states, report.output, report.remarks) =
                (states, Some(output), self.gathered.remarks.clone());
        }
        // A dispatch's proposals are those of the loop that made them, under its own contract.
        let agent = self
            .gathered
            .proposals
            .first()
            .filter(|first| first.owner != subject.name && self.purpose == Purpose::Run);
        let agent = agent.map(|first| workspace.find_loop(&first.owner)).transpose()?;
        let proposer = agent.as_ref().unwrap_or(subject);
        let proposals = if stop.is_none() && self.purpose != Purpose::Action {
            &self.gathered.proposals[..]
        } else {
            &[]
        };
        if !proposals.is_empty() {
            // For a revision, which can also do without it.
            let _ =
                self.keep("json", false, &serde_json::to_string(&self.gathered).about(&id, "save the run")?);
        }
        let posted = stop.is_none().then(|| self.empty_outbox()).transpose()?.unwrap_or_default();
        let Publication { mut changes, cards, notes } =
            own.then(self.publication(proposer, proposals, stop)?).then(posted);
        let concerned =
            if self.purpose == Purpose::Action { &self.gathered.proposals[..] } else { proposals };
        let links = self.request.iter().chain(concerned).map(|proposal| {
            format!(
                "{} · {}",
                proposal.title.line(),
                inert::link(&Record::path(proposer, &proposal.id), "Record")
            )
        });
        let receipt = Receipt {
            run: &id,
            kind: self.purpose.name(),
            prompt: &self.prompt.name,
            slot: self.slot,
            started: self.started,
            status: report.status,
            error: report.error.as_ref(),
            gathered: &self.gathered,
            records: links.chain(notes.iter().map(|path| inert::link_to(path))).collect(),
        };
        changes.push(receipt.write(&workspace.vault, subject)?);
        match writer {
            Some(writer) => {
                let delay = writer.begin(&id, &changes)?;
                report.remarks.extend(
                    delay.map(|error| {
                        format!("Not all of it is written yet; the next sweep goes on: {error}")
                    }),
                );
                (report.cards, report.receipt) = (cards, Some(receipt::path(subject, &id)));
            }
            None => report.planned = Some([std::mem::take(&mut self.planned), changes].concat()),
        }
        Ok(())
    }

    fn publication(
        &self,
        subject: &Loop,
        proposals: &[Proposal],
        stop: Option<&Stop>,
    ) -> Result<Publication> {
        let (workspace, mut out) = (self.workspace, Publication::default());
        if proposals.is_empty() && self.revision.is_none() {
            return Ok(out);
        }
        // Read again, now that nobody else can write.
        let mut ledger = Ledger::load(&workspace.vault, subject)?;
        let earlier = self
            .revision
            .as_ref()
            .map(|revision| Record::load(&workspace.vault, subject, &revision.record.proposal.id))
            .transpose()?;
        let replaces = self.revision.as_ref().map(|revision| revision.card.clone());
        let card_id = || replaces.as_deref().map_or_else(inbox::new_id, inbox::derived_id);
        out.changes.extend(ledger.start_table());
        let mut issues = vec![];
        for proposal in proposals {
            let record = Record::draft(
                subject,
                proposal.clone(),
                &cards::describe(subject, proposal, ""),
                earlier.as_ref(),
            );
            let key = RowKey {
                fingerprint: Some(proposal.fingerprint(subject.values())),
                replaces: replaces.clone(),
                ..RowKey::default()
            };
            let remark = &self
                .revision
                .as_ref()
                .map(|revision| format!("Revised after your reply: “{}”", text::clip(&revision.reply, 300)))
                .unwrap_or_default();
            issues.push(cards::issue(workspace, subject, &record, Kind::Proposal, card_id(), remark, key));
            let (path, text) = (record.note.path, record.note.text);
            out.changes.push(match &earlier {
                Some(earlier) => Change::Replace { path, before: earlier.note.text.clone(), text },
                None => Change::Create { path, text },
            });
        }
        // A reply must not vanish: if it led to nothing, the card comes back and says why.
        if let Some(earlier) = earlier.as_ref().filter(|_| proposals.is_empty()) {
            let said = || self.gathered.files.last().map_or("", |(_, reply)| reply.raw());
            let why = stop.map_or_else(
                || format!("the model proposed nothing else, and said: {}", said()),
                |stop| stop.error.summary(),
            );
            let remark =
                format!("Your reply led to no revision, so this is unchanged: {}", text::clip(&why, 300));
            issues.push(cards::issue(
                workspace,
                subject,
                earlier,
                Kind::Proposal,
                card_id(),
                &remark,
                RowKey { replaces: replaces.clone(), ..RowKey::default() },
            ));
            out.changes.extend(earlier.set_status("proposed"));
        }
        out.changes.push(ledger.append(&issues.iter().map(|issue| issue.row.clone()).collect::<Vec<_>>()));
        out.cards = issues.iter().map(|issue| (issue.id.clone(), issue.card.path().to_string())).collect();
        out.changes.extend(issues.into_iter().map(|issue| issue.card));
        Ok(out)
    }

    fn save_marks(&self) -> Result<()> {
        let (journal, proposals) = (&self.workspace.journal, &self.gathered.proposals);
        let quotes: Vec<_> = proposals
            .iter()
            .flat_map(|proposal| &proposal.evidence)
            .map(|evidence| text::plain(evidence.quote.raw()))
            .collect();
        let is_quoted = |marked: &String| {
            let marked = text::plain(marked);
            marked.is_empty() || quotes.iter().any(|quote| quote.contains(&marked) || marked.contains(quote))
        };
        // What was misquoted gets one more run, and no more, or a weak model would never get past it.
        let again = self.gathered.misquoted
            && journal.mark(&self.gate_scope(), SECOND_LOOK)?.as_deref() != Some("true");
        if !self.is_dry() && !self.gathered.input.marks.is_empty() {
            journal.set_mark(&self.gate_scope(), SECOND_LOOK, &again.to_string())?;
        }
        let may_have_more = again || (!quotes.is_empty() && proposals.len() >= self.most_cards());
        let mut marks =
            self.gathered.input.marks.iter().filter(|mark| {
                !self.is_dry() && (!may_have_more || mark.text.as_ref().is_some_and(is_quoted))
            });
        journal.atomically(|| {
            marks.try_for_each(|mark| journal.set_mark(&self.gate_scope(), &mark.key, &mark.value))
        })
    }
}
