//! What a contract allows, and which tools follow from it.

use wildmatch::WildMatch;

/// Offered unless `allow_tools` says otherwise.
const USUAL: [&str; 3] = ["read", "ls", "propose"];

#[derive(Debug, Clone, Default)]
pub struct Grants {
    pub read: Vec<String>,
    pub secrets: Vec<String>,
    /// Given, it is the whole list.
    pub tools: Option<Vec<String>>,
    pub denied: Vec<String>,
}

impl Grants {
    pub const TOOLS: [&str; 4] = ["read", "ls", "propose", "fail"];

    pub fn offers(&self, tool: &str) -> bool {
        let listed = |patterns: &[String]| patterns.iter().any(|pattern| Self::matches(pattern, tool));
        !listed(&self.denied) && self.tools.as_deref().map_or(USUAL.contains(&tool), listed)
    }

    pub fn matches(pattern: &str, tool: &str) -> bool {
        WildMatch::new_case_insensitive(pattern).matches(tool)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_the_whole_list_and_deny_wins() {
        let offered = |tools: Option<&str>, denied: &str| {
            let grants = Grants {
                tools: tools.map(|name| vec![name.into()]),
                denied: vec![denied.into()],
                ..Grants::default()
            };
            USUAL.into_iter().filter(|tool| grants.offers(tool)).collect::<Vec<_>>()
        };
        assert_eq!(offered(None, "none"), ["read", "ls", "propose"]);
        assert_eq!(offered(Some("read"), "none"), ["read"]);
        assert_eq!(offered(Some("*"), "r*"), ["ls", "propose"]);
    }
}
