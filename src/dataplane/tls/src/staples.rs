//! The OCSP responses that virtual servers hand to their clients.

use std::collections::HashMap;
use std::sync::Arc;

use margay_model::{Now, Sha256};

/// By the hash of the leaf: the response, and until when it holds, in seconds since 1970.
#[derive(Default)]
pub struct Staples(HashMap<Sha256, (Arc<[u8]>, i64)>);

impl Staples {
    pub fn replace(&mut self, staples: impl IntoIterator<Item = (Sha256, Vec<u8>, i64)>) {
        self.0 = staples.into_iter().map(|(leaf, der, until)| (leaf, (der.into(), until))).collect();
    }

    /// Clients refuse an expired staple, and do without a missing one.
    pub(crate) fn fresh(&self, leaf: &Sha256, now: Now) -> Option<Arc<[u8]>> {
        self.0.get(leaf).filter(|&&(_, until)| now.unix_seconds() < until).map(|(der, _)| der.clone())
    }
}
