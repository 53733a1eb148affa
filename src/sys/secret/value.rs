//! The value of a secret.

/// Has no `Display` and no `Debug`, so it cannot be printed by mistake.
#[derive(Clone)]
pub struct Secret(pub(super) String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}
