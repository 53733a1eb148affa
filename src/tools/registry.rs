//! The tools that one set of grants offers. Every call passes through here, to be redacted and cut to size.

use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use super::recorded::{RecordedTool, Recording};
use super::tool::{Tool, ToolContext, ToolOutput};
use super::{changes, exec, files, moving, search, servers, web};
use crate::agent::Call;
use crate::mcp::ToolSpec;
use crate::sys::config::Config;
use crate::sys::{Result, text};

/// The built-in tools that need no set-up, in the order in which a model is shown them.
/// A new one also needs a line in [`Grants::TOOLS`] that says which grant offers it.
fn built_in() -> Vec<Box<dyn Tool>> {
    vec![
        Box::new(files::ReadTool),
        Box::new(files::LsTool),
        Box::new(search::SearchTool),
        Box::new(changes::WriteTool),
        Box::new(changes::EditTool),
        Box::new(moving::MoveTool),
        Box::new(exec::ExecTool),
        Box::new(web::FetchTool),
    ]
}

pub struct Toolset {
    pub context: ToolContext,
    tools: Vec<(ToolSpec, Box<dyn Tool>)>,
}

impl Toolset {
    /// Starts the MCP servers that the grants name. The context's redactor learns their secrets.
    pub fn new(mut context: ToolContext, config: &Config) -> Result<Self> {
        let mut tools = built_in();
        if context.grants.offers("web_search") {
            tools.push(Box::new(web::WebSearchTool::new(config, &mut context.redactor)?));
        }
        tools.extend(servers::connect(&context.grants, config, &context.secrets, &mut context.redactor)?);

        let described = tools.into_iter().map(|tool| (tool.spec(&context.grants), tool));
        let tools = described.filter(|(spec, _)| context.grants.offers(&spec.name)).collect();
        Ok(Self { context, tools })
    }

    /// The same tools, answering from a recording. It starts nothing.
    pub fn recorded(context: ToolContext, recording: &Rc<Recording>) -> Self {
        let specs =
            built_in().into_iter().map(|tool| tool.spec(&context.grants)).chain(recording.specs.clone());
        let tool = |spec: ToolSpec| -> (_, Box<dyn Tool>) {
            (spec.clone(), Box::new(RecordedTool { spec, recording: Rc::clone(recording) }))
        };
        Self { tools: specs.map(tool).collect(), context }
    }

    /// The specs that [`Self::recorded`] cannot know by itself.
    pub fn specs_to_record(&self) -> Vec<ToolSpec> {
        let known: Vec<_> = built_in().iter().map(|tool| tool.spec(&self.context.grants).name).collect();
        self.tools.iter().map(|(spec, _)| spec).filter(|spec| !known.contains(&spec.name)).cloned().collect()
    }

    /// Withdraws every tool, for a model that is only to answer a question.
    pub fn withdraw_all(&mut self) {
        self.context.grants.tools = Some(vec![]);
        self.tools.clear();
    }

    /// Offers only those of the granted tools that `listed` matches, or all of them again.
    pub fn narrow(&mut self, listed: Option<Vec<String>>) {
        self.context.grants.stage_tools = listed;
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let specs = self.tools.iter().map(|(spec, _)| spec);
        specs.filter(|spec| self.context.grants.offers(&spec.name)).cloned().collect()
    }

    /// Whether the tool of this name changes files, whether or not it is offered.
    pub fn is_writing_tool(&self, name: &str) -> bool {
        built_in().iter().any(|tool| tool.writes() && tool.spec(&self.context.grants).name == name)
    }

    /// `None` if no tool of this name is offered. An error is for the model to read.
    pub fn call(&mut self, call: &Call, time_left: Duration) -> Option<Result<ToolOutput, String>> {
        let (_, tool) = self
            .tools
            .iter()
            .find(|(spec, _)| spec.name == call.name && self.context.grants.offers(&spec.name))?;
        let context = &mut self.context;
        let mut output = match tool.call(context, &call.arguments, time_left) {
            Ok(output) => output,
            Err(why) => {
                return Some(Err(text::clip(&context.redactor.clean(&why), context.max_result_bytes)));
            }
        };

        // Redact before cutting, since a cut could leave half of a secret.
        output.text = context.redactor.clean(&output.text);
        for (origin, seen) in &mut output.seen {
            *origin = origin.redacted(&context.redactor);
            *seen = context.redactor.clean(seen);
        }
        let is_too_long = output.text.len() > context.max_result_bytes && !tool.pages_itself();
        Some(Ok(if is_too_long { spill(context, output) } else { output }))
    }
}

/// Cuts a long result, and keeps the whole of it in a file where the model can read on.
fn spill(context: &mut ToolContext, mut output: ToolOutput) -> ToolOutput {
    let whole = std::mem::take(&mut output.text);
    let start = text::head(&whole, context.max_result_bytes);
    let shown = start.rfind('\n').filter(|end| *end > start.len() / 2).map_or(start, |end| &start[..=end]);

    // Named by its content, so that one call always gives one result.
    let path = context.paths.scratch.join(format!("output-{}.txt", &text::digest([&whole])[..8]));
    let way_on = match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(whole.as_bytes()))
    {
        Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => {
            format!("The rest could not be kept ({cause}). Ask for less.")
        }
        _ if context.grants.offers("read") => {
            // `read` counts each result's worth of a longer line as a line.
            let offset = shown.matches('\n').count().max(1) + 1;
            format!("Read on with path={} and offset={offset}.", path.display())
        }
        _ if context.grants.opens_shell() => format!("All of it is in {}.", path.display()),
        _ => "Ask for less.".to_string(),
    };

    // With several sources, or none, the file is no evidence.
    if let [(origin, seen)] = &output.seen[..]
        && *seen == whole
    {
        context.memory.spilled.insert(path, (text::digest([&whole]), origin.clone()));
    }
    output.seen.iter_mut().for_each(|(_, seen)| seen.truncate(seen.floor_char_boundary(shown.len())));
    let own_notice = output.notice.take().unwrap_or_default();
    let notice = format!("Cut at {} of {} bytes. {way_on} {own_notice}", shown.len(), whole.len());
    ToolOutput { text: shown.to_string(), notice: Some(notice.trim_end().to_string()), ..output }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::Grants;

    #[test]
    fn each_built_in_tool_is_one_that_a_grant_can_offer() {
        for tool in built_in() {
            let name = tool.spec(&Grants::default()).name;
            assert!(Grants::tool_names().any(|known| known == name), "{name} is not in Grants::TOOLS");
        }
    }
}
