//! Git's names for content.

use std::fmt::Write as _;

use sha1::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectFormat {
    Sha1,
    Sha256,
}

impl ObjectFormat {
    /// The blob's id, in hex.
    pub(crate) fn id(self, content: &[u8]) -> String {
        match self {
            Self::Sha1 => hash::<sha1::Sha1>(content),
            Self::Sha256 => hash::<sha2::Sha256>(content),
        }
    }
}

fn hash<H: Digest>(content: &[u8]) -> String {
    let digest =
        H::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize();
    digest.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Whether `id`, which may be abbreviated, names this content in either object format.
pub(crate) fn has_id(content: &[u8], id: &str) -> bool {
    [ObjectFormat::Sha1, ObjectFormat::Sha256]
        .iter()
        .any(|format| format.id(content).starts_with(id))
}
