//! Takes one conversation to its end: laps, retries, compaction and fallbacks, over any [`backend`].
//! Knows nothing of files, grants or cards; a [`Toolbox`] stands for all of them.

mod backend;
mod catalog;
mod claude_code;
mod compaction;
mod conversation;
pub mod discover;
mod driver;
mod failure;
mod laps;
mod model;
pub mod model_json;
mod nesting;
pub mod odds;
mod ollama;
mod provider;
mod redacting;
mod schema_calls;
mod thoughts;
mod toolbox;
pub mod written_call;

pub use catalog::known_secrets;
pub use conversation::Conversation;
pub use driver::{Agent, Ending};
pub use model::{Model, Thinking};
pub use toolbox::{AgentEvent, Call, Exchange, Handled, Toolbox, Usage};
