//! Which files a run may touch. Every path from a model goes through here.

use std::path::{Component, Path, PathBuf};

use super::{Grants, Origin};
use crate::sys::config::{self, Config};
use crate::sys::{Error, Result};
use crate::vault::Vault;

#[derive(Clone)]
pub struct Reach {
    vault: Vault,
    readable: Vec<PathBuf>,
    /// The config and the state folder, which no grant opens.
    private: Vec<PathBuf>,
    /// For telling the model where it may go.
    described: String,
}

/// A path that has been checked, with its links resolved.
pub struct Place {
    pub real: PathBuf,
    /// From the vault's root, if it is in the vault.
    pub inside: Option<String>,
}

impl Place {
    pub fn origin(&self) -> Origin {
        self.inside.clone().map_or_else(|| Origin::Other(self.real.display().to_string()), Origin::Note)
    }
}

impl Reach {
    /// `own` is the loop's folder, which is always readable.
    pub fn new(vault: &Vault, config: &Config, own: &str, grants: &Grants) -> Result<Self> {
        let mut reach = Self::bare(vault, config);
        let granted = || grants.read.iter().map(String::as_str).chain([own]);
        reach.readable =
            granted().map(|grant| reach.granted(grant).map(|place| place.real)).collect::<Result<_>>()?;
        let shown = granted().map(|grant| if grant == "." { "the whole vault" } else { grant });
        reach.described = shown.collect::<Vec<_>>().join(", ");
        Ok(reach)
    }

    /// Reaches nothing, but can judge a grant.
    pub fn bare(vault: &Vault, config: &Config) -> Self {
        let private =
            [config.path.parent().unwrap_or(&config.path), &config.path, &config.state].map(real).to_vec();
        Self { vault: vault.clone(), readable: vec![], private, described: String::new() }
    }

    /// Where a grant leads, or why it cannot be given.
    pub fn granted(&self, grant: &str) -> Result<Place> {
        let place = self.place(grant);
        let mut guarded = self.private.iter().map(PathBuf::as_path).chain([self.vault.root()]);
        if place.inside.is_none() && guarded.any(|path| path.starts_with(&place.real)) {
            let error = Error::new(format!("`{grant}` encloses the vault, the config or the state folder"));
            return Err(error.fix(
                "Grant a narrower folder. Vault folders have no leading slash, and `.` is the whole vault.",
            ));
        }
        if self.is_off_limits(&place) {
            return Err(Error::new(format!("`{grant}` can never be granted"))
                .fix("Dot folders of the vault, the config and the state folder are closed to every tool."));
        }
        Ok(place)
    }

    pub fn described(&self) -> &str {
        &self.described
    }

    pub fn for_reading(&self, path: &str) -> Result<Place, String> {
        let place = self.place(path);
        if self.is_off_limits(&place) || !self.readable.iter().any(|root| place.real.starts_with(root)) {
            return Err(format!("`{path}` is not granted. You may read: {}", self.described));
        }
        Ok(place)
    }

    /// Whether anything in this vault folder, however deep, is readable.
    pub fn enters(&self, folder: &str) -> bool {
        let folder = self.vault.root().join(folder);
        self.readable.iter().any(|root| root.starts_with(&folder) || folder.starts_with(root))
    }

    fn place(&self, path: &str) -> Place {
        let real = real(&self.vault.locate(config::expand(path.trim())));
        let inside =
            real.strip_prefix(self.vault.root()).ok().map(|inside| inside.to_string_lossy().into_owned());
        Place { real, inside }
    }

    fn is_off_limits(&self, place: &Place) -> bool {
        let hidden =
            place.inside.as_ref().is_some_and(|inside| inside.split('/').any(|part| part.starts_with('.')));
        // `LOOPVAULT_HOME` may be a folder that also holds the vault.
        let mut private = self
            .private
            .iter()
            .filter(|private| !(place.inside.is_some() && self.vault.root().starts_with(private)));
        hidden || private.any(|private| place.real.starts_with(private)) || place.real.starts_with("/proc")
    }
}

/// The path with links and `..` resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        path.components().take(256).fold(PathBuf::new(), |mut resolved, part| {
            match part {
                Component::ParentDir => drop(resolved.pop()),
                part => resolved.push(part),
            }
            resolved.canonicalize().unwrap_or(resolved)
        })
    })
}
