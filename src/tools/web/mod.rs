//! `web_fetch` and `web_search`.

mod engines;
mod fetch;
mod guard;
mod page;
mod table;

use serde_json::json;

pub use engines::{Engine, search};
pub use fetch::fetch;
pub use guard::is_host_pattern;

use super::Grants;
use crate::agent::ToolSpec;

pub fn specs(grants: &Grants) -> Vec<ToolSpec> {
    let hosts = if grants.hosts.iter().any(|host| host == "*") {
        String::new()
    } else {
        format!(" Only from: {}.", grants.hosts.join(", "))
    };
    vec![
        ToolSpec::new(
            "web_fetch",
            &format!("Get a web page as Markdown, or JSON, a feed or text as it is.{hosts}"),
            json!({"url": {"type": "string"}}),
            &["url"],
        ),
        ToolSpec::new("web_search", "Search the web.", json!({"query": {"type": "string"}}), &["query"]),
    ]
}
