//! `web_fetch` and `web_search`.

mod engines;
mod fetch;
mod guard;
mod page;
mod table;

pub use engines::WebSearchTool;
pub use fetch::FetchTool;
pub use guard::is_host_pattern;
