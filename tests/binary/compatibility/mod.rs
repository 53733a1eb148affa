//! What a release promises: stored files open whole, and names and shapes are only added to.

mod format_1;
mod surface;

use std::fs;
use std::path::Path;

use crate::support::*;

/// A copy of `tests/format-1`, a few minutes after it was written.
pub fn stored() -> World {
    let (world, source) = (World::bare(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"));
    copy_folder(&source.join("vault"), &world.path(""));
    copy_folder(&source.join("state"), &state_folder(&world));
    // Where its config says that the vault is.
    std::os::unix::fs::symlink(world.path(""), world.outside("home/vault")).unwrap();
    let config = fs::read_to_string(source.join("config.toml")).unwrap();
    world.configure(&config.replace("http://127.0.0.1:1", &world.mock.url));
    world.mock.page("/phone", 200, "", "");
    world.at("2027-03-01T09:40:00Z");
    world
}

/// Worked out apart from the binary, since its name is part of the format.
fn state_folder(world: &World) -> std::path::PathBuf {
    use sha2::{Digest, Sha256};
    let vault = world.outside("my vault").into_os_string().into_encoded_bytes();
    let digest =
        Sha256::new().chain_update((vault.len() as u64).to_be_bytes()).chain_update(vault).finalize();
    world.outside("lv/state").join(digest[..8].iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}
