//! A slow sync: a hub, and devices that exchange single files with it in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::files_under;

pub type Files = BTreeMap<String, String>;

pub struct Device {
    pub root: PathBuf,
    /// Each file as it was when it was last exchanged.
    base: Files,
}

pub struct Hub {
    files: Files,
    /// Otherwise the last writer wins.
    keeps_conflicts: bool,
    conflicts: usize,
}

/// Without dot files, which sync leaves out.
pub fn read_all(root: &Path) -> Files {
    let files = files_under(root)
        .into_iter()
        .filter(|file| !file.file_name().unwrap().to_str().unwrap().starts_with('.'));
    let entry = |file: PathBuf| {
        (file.strip_prefix(root).unwrap().to_str().unwrap().to_string(), fs::read_to_string(&file).unwrap())
    };
    files.map(entry).collect()
}

impl Device {
    pub fn new(root: PathBuf) -> Self {
        fs::create_dir_all(&root).unwrap();
        Self { root, base: Files::new() }
    }

    pub fn files(&self) -> Files {
        read_all(&self.root)
    }

    pub fn put(&self, path: &str, text: Option<&String>) {
        let file = self.root.join(path);
        let Some(text) = text else {
            fs::remove_file(&file).unwrap();
            let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != self.root);
            // Each folder that this leaves empty goes too.
            folders.find(|folder| fs::remove_dir(folder).is_err());
            return;
        };
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
}

impl Hub {
    pub fn new(keeps_conflicts: bool) -> Self {
        Self { files: Files::new(), keeps_conflicts, conflicts: 0 }
    }

    /// Exchanges each file that differs and that `is_due` picks. Returns whether any differed.
    pub fn exchange(&mut self, device: &mut Device, mut is_due: impl FnMut() -> bool) -> bool {
        let local = device.files();
        let paths: BTreeSet<_> =
            local.keys().chain(self.files.keys()).chain(device.base.keys()).cloned().collect();
        let mut differs = false;
        for path in paths {
            let (ours, theirs, base) =
                (local.get(&path).cloned(), self.files.get(&path).cloned(), device.base.get(&path).cloned());
            differs |= ours != theirs;
            if ours != theirs && !is_due() {
                continue;
            }

            // An edit wins over a deletion.
            let winner = if ours == base || (ours.is_none() && theirs != base) {
                theirs.clone()
            } else {
                ours.clone()
            };
            if let Some(loser) = theirs.filter(|theirs| {
                self.keeps_conflicts && Some(theirs) != base.as_ref() && Some(theirs) != winner.as_ref()
            }) {
                self.conflicts += 1;
                self.files
                    .insert(path.replace(".md", &format!(".sync-conflict-{}.md", self.conflicts)), loser);
            }
            if winner != ours {
                device.put(&path, winner.as_ref());
            }
            for files in [&mut self.files, &mut device.base] {
                match &winner {
                    Some(text) => files.insert(path.clone(), text.clone()),
                    None => files.remove(&path),
                };
            }
        }
        differs
    }
}
