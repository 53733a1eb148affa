//! File events from loopvault's own folders, so that the size of the vault does not matter.
//! An event means only "look soon".

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, SystemTime};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::loops::Workspace;
use crate::loops::define::keys::Key;
use crate::loops::memory::Record;
use crate::sys::{Context, Result};

/// Events come in bursts, and one look serves them all.
const GATHER: Duration = Duration::from_millis(50);

pub(super) struct Watch {
    watcher: notify::Result<RecommendedWatcher>,
    events: mpsc::Receiver<()>,
    /// Keeps the channel open if the watcher could not start.
    _sender: mpsc::SyncSender<()>,
    /// The folders whose contents matter. Those above them are watched only for their coming and going.
    wanted: Arc<Mutex<HashSet<PathBuf>>>,
    /// With each folder's inode and birth: one that was deleted and made again needs a new watch.
    watched: HashSet<(PathBuf, u64, Option<SystemTime>)>,
    is_complete: bool,
}

impl Watch {
    pub fn new(root: &Path) -> Self {
        let (sender, events) = mpsc::sync_channel(1);
        let wanted = Arc::new(Mutex::new(HashSet::new()));
        let (signal, folders, settings) = (sender.clone(), Arc::clone(&wanted), root.join("loopvault"));
        let handle = move |event: notify::Result<notify::Event>| {
            let matters = |path: &PathBuf| {
                let is_settings =
                    path.as_os_str().as_encoded_bytes().starts_with(settings.as_os_str().as_encoded_bytes());
                is_settings
                    || folders.lock().is_ok_and(|folders: std::sync::MutexGuard<HashSet<PathBuf>>| {
                        is_relevant(path, &folders)
                    })
            };
            if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(matters)) {
                let _ = signal.try_send(());
            }
        };
        // Our own reads would wake us otherwise.
        let watcher =
            RecommendedWatcher::new(handle, notify::Config::default().with_event_kinds(EventKindMask::CORE));
        Self { watcher, events, _sender: sender, wanted, watched: HashSet::new(), is_complete: false }
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Brings the set of watches in line with the vault as it is now.
    pub fn follow(&mut self, workspace: &Workspace) -> Result<()> {
        self.is_complete = false;
        let (vault, root) = (&workspace.vault, workspace.vault.root());
        let own =
            [Key::LoopsFolder, Key::CardsFolder, Key::TicketsFolder, Key::DoneFolder, Key::CommandsFolder]
                .map(|key| vault.locate(workspace.settings.folder(key)));
        let loops = vault
            .list(workspace.settings.folder(Key::LoopsFolder))?
            .into_iter()
            .filter(|entry| entry.is_folder);
        let loops = loops
            .map(|entry| vault.locate(entry.path))
            .flat_map(|folder| [folder.join(Record::FOLDER), folder]);
        let wanted: HashSet<_> = own.into_iter().chain(loops).collect();
        let with_parents =
            wanted.iter().flat_map(|folder| folder.ancestors().take_while(|above| above.starts_with(root)));
        let present: HashSet<_> = with_parents
            .filter_map(|folder| {
                folder.metadata().ok().map(|meta| (folder.to_path_buf(), meta.ino(), meta.created().ok()))
            })
            .collect();
        if let Ok(mut shared) = self.wanted.lock() {
            *shared = wanted;
        }
        let attempt = "watch it for changes, so ticks may take half a minute";
        let watcher = self.watcher.as_mut().about(root.display(), attempt)?;
        for (gone, ..) in self.watched.extract_if(|folder| !present.contains(folder)) {
            let _ = watcher.unwatch(&gone);
        }
        for folder in present {
            if !self.watched.contains(&folder) {
                watcher.watch(&folder.0, RecursiveMode::NonRecursive).about(folder.0.display(), attempt)?;
                self.watched.insert(folder);
            }
        }
        self.is_complete = true;
        Ok(())
    }

    pub fn changed_within(&self, patience: Duration) -> bool {
        let changed = self.events.recv_timeout(patience).is_ok();
        if changed {
            std::thread::sleep(GATHER);
            let _ = self.events.try_recv();
        }
        changed
    }
}

/// A note or a folder directly in a wanted folder, or a folder on the way to one.
fn is_relevant(path: &Path, wanted: &HashSet<PathBuf>) -> bool {
    let is_note_or_folder =
        path.extension().is_some_and(|ending| ending == "md" || ending == "icloud") || !path.is_file();
    let is_draft = path.extension().is_some_and(|ending| ending == "tmp" || ending == "part");
    let is_inside = path.parent().is_some_and(|parent| wanted.contains(parent));
    (is_inside && is_note_or_folder && !is_draft) || wanted.iter().any(|folder| folder.starts_with(path))
}
