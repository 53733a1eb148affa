//! A module imports only what the architecture lets it reach.

use std::path::Path;

use crate::support::files_under;

/// Each module, and those that it may use besides itself and `sys`.
const LAYERS: &[(&str, &[&str])] = &[
    ("sys", &[]),
    ("vault", &[]),
    ("mcp", &[]),
    ("agent", &["mcp"]),
    ("inbox", &["vault"]),
    ("tools", &["mcp", "agent", "vault"]),
    ("loops", &["tools", "agent", "inbox", "vault"]),
    ("builtin", &["loops", "tools", "agent", "inbox", "vault"]),
    ("import", &["loops", "tools", "agent", "vault"]),
    ("daemon", &["mcp", "builtin", "loops", "tools", "agent", "inbox", "vault"]),
    ("cli", &["mcp", "daemon", "import", "builtin", "loops", "tools", "agent", "inbox", "vault"]),
];

#[test]
fn imports_follow_the_arrows_and_only_the_cli_prints() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files_under(&source).iter().filter(|file| file.parent() != Some(&source)) {
        let module = file.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let allowed = LAYERS
            .iter()
            .find(|(name, _)| *name == module)
            .unwrap_or_else(|| panic!("{module} has no layer"))
            .1;
        let code = std::fs::read_to_string(file).unwrap();
        for path in code.split("crate::").skip(1) {
            let used = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(
                [module, "sys", "seeded"].contains(&used) || allowed.contains(&used),
                "{} uses `{used}`",
                file.display()
            );
        }
        let product = code.split("#[cfg(test)]").next().unwrap().split("#[test]").next().unwrap();
        assert!(module == "cli" || !product.contains("println!"), "{} prints", file.display());
    }
}
