//! The one place where a model's text is redacted: between the back end that receives it and all that uses it.

use std::time::Duration;

use super::toolbox::{AgentEvent, Call, Exchange, Handled, Toolbox};
use crate::mcp::{ToolResult, ToolSpec};
use crate::sys::secret::Redactor;
use crate::sys::stop::Stop;

/// A toolbox that is given no secret.
pub(super) struct Redacting<'a> {
    inner: &'a mut dyn Toolbox,
    /// The end of the streamed text, for as long as it could be the start of a secret.
    held_back: String,
}

impl<'a> Redacting<'a> {
    pub fn new(inner: &'a mut dyn Toolbox) -> Self {
        Self { inner, held_back: String::new() }
    }
}

impl Call {
    pub(super) fn redacted(&self, redactor: &Redactor) -> Self {
        Self {
            name: redactor.clean(&self.name),
            arguments: redactor.clean_arguments(&self.arguments),
            ..*self
        }
    }
}

impl Toolbox for Redacting<'_> {
    fn specs(&self) -> Vec<ToolSpec> {
        self.inner.specs()
    }

    fn is_form(&self) -> bool {
        self.inner.is_form()
    }

    fn redactor(&self) -> &Redactor {
        self.inner.redactor()
    }

    fn before_request(&mut self) -> Result<Duration, Stop> {
        self.held_back.clear();
        self.inner.before_request()
    }

    fn after_request(&mut self, exchange: &Exchange) -> Result<(), Stop> {
        let rest = std::mem::take(&mut self.held_back);
        if !rest.is_empty() {
            self.inner.event(AgentEvent::Text(&rest));
        }
        let text = self.redactor().clean(exchange.text);
        self.inner.after_request(&Exchange { text: &text, ..*exchange })
    }

    fn call(&mut self, call: &Call) -> Result<Handled, Stop> {
        self.inner.call(&call.redacted(self.redactor()))
    }

    fn decline(&mut self, call: &Call) -> ToolResult {
        self.inner.decline(&call.redacted(self.redactor()))
    }

    fn event(&mut self, event: AgentEvent) {
        let AgentEvent::Text(piece) = event else { return self.inner.event(event) };
        let mut text = self.redactor().clean(&format!("{}{piece}", self.held_back));
        self.held_back = text.split_off(self.redactor().open_end(&text));
        self.inner.event(AgentEvent::Text(&text));
    }
}
