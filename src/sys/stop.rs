//! How work ended. Code decides from these types. Words for people are made from them, and never read back.

use std::fmt;

use jiff::Timestamp;

use super::error::{Error, Result};
use super::id::Attempt;
use super::secret::Redactor;
use super::status::Status;
use super::text;

#[derive(Debug, Clone)]
pub enum Outcome {
    Done,
    Skipped(Skip),
    Stopped(Stop),
}

/// Why a run or a slot had no need to work.
#[derive(Debug, Clone, PartialEq)]
pub enum Skip {
    Paused,
    /// The gate printed nothing.
    GateSilent,
    /// A builtin job looked and found no work. It says so in its own words.
    NoWork(&'static str),
    /// This many of the loop's cards are waiting, which reaches `max_pending`.
    InboxFull(usize),
    /// `until` is a local time, for display.
    BackingOff {
        until: String,
        failures: u32,
    },
    AlreadyRun,
    AlreadyRunning,
    LoopGone,
}

/// Work ended before it was finished.
#[derive(Debug, Clone)]
pub struct Stop {
    pub cause: Cause,
    pub error: Box<Error>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Cause {
    /// The owner must fix something before the loop can run.
    Blocked,
    /// The daily limit with this key was reached before the work began.
    BudgetUsedUp(&'static str),
    /// The limit with this key was reached during the work.
    Limit(&'static str),
    Provider {
        fault: ProviderFault,
        status: Option<u16>,
        provider: String,
        /// For a fault that will pass by itself, the earliest time at which it may have.
        passes_at: Option<Timestamp>,
    },
    /// The final reply was not whole, for this reason.
    CutOff(&'static str),
    Compaction,
    /// The script with this key failed.
    Script {
        key: &'static str,
        code: Option<i32>,
    },
    /// The model called `fail`.
    GaveUp,
    RepeatedCall,
    /// The model kept asking for the missing grant that this text stands for.
    Denied(String),
    EmptyReply,
    /// The final reply was a tool call, written as text.
    WrittenCall,
    OnlyErrors,
    /// An item's turn ended in prose alone.
    NoVerdict,
    /// The model's structured output was refused too often.
    AnswerRefused,
    /// This attempt at an action failed, or may have.
    Action(Attempt),
    /// The owner pressed Ctrl-C.
    Cancelled,
    /// The owner paused the loop during the run.
    Paused,
    /// The network or the provider went down during the run, which will resume.
    Deferred,
    /// The loop's folder or the vault went away during the run.
    Moved,
    /// Any other error.
    Other,
}

/// What went wrong with a request to a model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProviderFault {
    /// The request does not fit the context window.
    Overflow,
    /// Rate limited, overloaded or loading: worth waiting for.
    Busy,
    /// A server error, or a stream that ended early.
    Broken,
    Unreachable,
    Silent,
    /// The reply ended for a reason that is not known to be good.
    Unfinished,
    /// The model or a filter would not answer this request.
    Declined,
    /// A quota that begins again by itself is used up.
    UsageLimit,
    NoCredit,
    BadKey,
    UnknownModel,
    /// For any other reason, asking again would get the same answer.
    Refused,
}

impl Outcome {
    pub fn status(&self) -> Status {
        match self {
            Self::Done => Status::Ok,
            Self::Skipped(_) => Status::Skipped,
            Self::Stopped(stop) => stop.status(),
        }
    }

    pub fn stop(&self) -> Option<&Stop> {
        if let Self::Stopped(stop) = self { Some(stop) } else { None }
    }

    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }

    /// Why the work was not done, for people.
    pub fn reason(&self) -> Option<Error> {
        match self {
            Self::Done => None,
            Self::Skipped(skip) => Some(Error::new(skip.to_string())),
            Self::Stopped(stop) => Some((*stop.error).clone()),
        }
    }
}

impl From<Result<(), Stop>> for Outcome {
    fn from(result: Result<(), Stop>) -> Self {
        result.map_or_else(Self::Stopped, |()| Self::Done)
    }
}

impl Skip {
    /// Whether the loop got as far as looking for work, which shows that it is well.
    pub fn found_no_work(&self) -> bool {
        matches!(self, Self::GateSilent | Self::NoWork(_))
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str("the loop is paused"),
            Self::GateSilent => f.write_str("the gate found nothing to do"),
            Self::NoWork(why) => f.write_str(why),
            Self::InboxFull(cards) => {
                write!(f, "the inbox has {} from it already (max_pending)", text::count(*cards, "card"))
            }
            Self::BackingOff { until, failures } => {
                write!(f, "backing off until {until}, after {failures} failures")
            }
            Self::AlreadyRun => f.write_str("the vault shows that it has run"),
            Self::AlreadyRunning => f.write_str("it is running already"),
            Self::LoopGone => f.write_str("the loop or its prompt note is gone"),
        }
    }
}

impl Stop {
    pub fn new(cause: Cause, error: Error) -> Self {
        Self { cause, error: Box::new(error) }
    }

    pub fn blocked(error: Error) -> Self {
        Self::new(Cause::Blocked, error)
    }

    pub fn status(&self) -> Status {
        match self.cause {
            Cause::Blocked | Cause::BudgetUsedUp(_) => Status::Blocked,
            Cause::Cancelled | Cause::Paused | Cause::Deferred | Cause::Moved => Status::Interrupted,
            _ => Status::Failed,
        }
    }

    /// For a provider's fault that will pass by itself, the earliest time at which it may have.
    pub fn passes_at(&self) -> Option<Timestamp> {
        if let Cause::Provider { passes_at, .. } = self.cause { passes_at } else { None }
    }

    /// For work that must not be repeated, and so cannot be deferred.
    pub fn for_good(mut self) -> Self {
        if let Cause::Provider { passes_at, .. } = &mut self.cause {
            *passes_at = None;
        }
        self
    }

    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        self.error.message = redactor.clean(&self.error.message);
        self
    }

    /// Text that is equal for each occurrence of one fault, so that the fault raises one alert.
    /// Waiting alerts hold its digest, so it must not change from release to release.
    pub fn identity(&self) -> String {
        match &self.cause {
            Cause::Blocked => format!("blocked {:?} {}", self.error.file, self.error.message),
            Cause::BudgetUsedUp(words) | Cause::Limit(words) | Cause::CutOff(words) => words.to_string(),
            // These statuses tell the faults apart by themselves.
            Cause::Provider { status: status @ Some(401 | 402 | 404), provider, .. } => {
                format!("Refused {status:?} from {provider}")
            }
            Cause::Provider { fault, status, provider, .. } => {
                format!("{fault:?} {status:?} from {provider}")
            }
            Cause::Compaction => "compaction".into(),
            Cause::Script { key, code } => format!("{key} {code:?}"),
            Cause::GaveUp => "fail".into(),
            Cause::RepeatedCall => "repeat".into(),
            Cause::Denied(grant) => format!("denied {grant}"),
            Cause::EmptyReply => "the model's last reply was empty".into(),
            Cause::WrittenCall => "written call".into(),
            Cause::OnlyErrors => "only errors".into(),
            Cause::NoVerdict => "no verdict".into(),
            Cause::AnswerRefused => "refused".into(),
            Cause::Action(record) => format!("action {record}"),
            Cause::Cancelled | Cause::Paused | Cause::Deferred | Cause::Moved | Cause::Other => {
                self.error.message.clone()
            }
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::new(Cause::Other, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_identity_of_a_fault_is_what_released_alerts_hold() {
        let identity = |cause| Stop::new(cause, Error::new("no model").file("LOOP.md")).identity();
        let offline = Cause::Provider {
            fault: ProviderFault::Unreachable,
            status: None,
            provider: "lab".into(),
            passes_at: None,
        };
        assert_eq!(identity(offline), "Unreachable None from lab");
        assert_eq!(identity(Cause::Blocked), "blocked Some(\"LOOP.md\") no model");
        assert_eq!(identity(Cause::Script { key: "gate", code: Some(2) }), "gate Some(2)");
    }
}
