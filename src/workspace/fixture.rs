//! A workspace in a temporary folder, for unit tests. It has one loop, `l`, and no builtins.

use super::{BuiltinRules, Workspace};
use crate::contract::{BuiltinCall, Loop, Settings, settings};
use crate::sys::config::Config;
use crate::sys::journal::Scrutiny;
use crate::sys::{Error, Result};
use crate::vault::{Vault, VaultPath};

pub struct Fixture {
    pub workspace: Workspace,
    pub definition: Loop,
    _folder: tempfile::TempDir,
}

struct NoBuiltins;

impl BuiltinRules for NoBuiltins {
    fn check(&self, _: &Workspace, _: &mut Loop) {}

    fn describe_action(&self, _: &Workspace, call: BuiltinCall) -> Result<String> {
        Err(Error::new(format!("there is no builtin `{}`", call.name)))
    }
}

impl Fixture {
    /// `properties` and `body` are those of the loop's contract.
    pub fn new(properties: &str, body: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("vault");
        std::fs::create_dir_all(root.join("Loops/l")).unwrap();
        std::fs::write(root.join(settings::FILE), "---\nformat: 1\nsettle: 0s\ntimezone: UTC\n---\n")
            .unwrap();
        std::fs::write(root.join("Loops/l/LOOP.md"), format!("---\n{properties}\n---\n{body}\n")).unwrap();

        let vault = Vault::at(&root).unwrap();
        let config = Config {
            path: folder.path().join("home/config.toml"),
            state: folder.path().join("home/state"),
            ..Config::default()
        };
        let settings = Settings::load(&vault).unwrap();
        let workspace = Workspace::of(vault, settings, config, &NoBuiltins, Scrutiny::Never).unwrap();
        let definition = workspace.find_loop("l").unwrap();
        assert_eq!(definition.problems, []);
        Self { workspace, definition, _folder: folder }
    }

    /// Replaces text in a note, as the owner would, and reads the loop again.
    pub fn edit(&mut self, path: &VaultPath, from: &str, to: &str) {
        let text = self.workspace.vault.text(path).unwrap().unwrap();
        assert!(text.contains(from), "{from:?} is not in {path}");
        std::fs::write(self.workspace.vault.locate(path), text.replace(from, to)).unwrap();
        self.definition = self.workspace.reload(&self.definition);
    }
}
