//! What the plain-HTTP endpoint serves: each CA's root in the forms that clients install, and its CRL.

mod crl;
mod page;
mod profile;

use margay_model::Sha256;
use margay_model::message::signer::Document;
use openssl::nid::Nid;
use openssl::x509::X509;

pub use self::crl::{Revoked, crl, distribution_point};
pub use self::profile::mobileconfig;

const SHORT_ID_BYTES: usize = 8;
const PEM: &str = "application/x-pem-file";

pub struct Published<'a> {
    pub id: Sha256,
    pub root: X509,
    pub stage: &'a str,
    pub crl: Option<Vec<u8>>,
}

pub fn crl_url(base: &str, id: &Sha256) -> String {
    format!("{}/{}.crl", base.trim_end_matches('/'), short_id(id))
}

pub fn crl_document(id: &Sha256, crl: Vec<u8>) -> Document {
    document(&crl_url("", id), "application/pkix-crl", crl)
}

/// The active CA comes first. A retired one keeps its CRL, but its root is no longer offered.
pub fn documents(authorities: &[Published<'_>]) -> Vec<Document> {
    let mut documents = vec![document("/", "text/html; charset=utf-8", page::index(authorities).into_bytes())];
    documents.extend(authorities.first().into_iter().flat_map(|active| forms("ca", &active.root)));
    let mut roots = Vec::new();
    for authority in authorities {
        let name = short_id(&authority.id);
        if authority.is_offered() {
            documents.extend(forms(&name, &authority.root));
            // Two subordinates may share a root.
            let pem = authority.root.to_pem().unwrap_or_default();
            if !roots.contains(&pem) {
                roots.push(pem);
            }
        }
        documents.extend(authority.crl.clone().map(|crl| crl_document(&authority.id, crl)));
    }
    documents.push(document("/bundle.pem", PEM, roots.concat()));
    documents
}

impl Published<'_> {
    fn is_offered(&self) -> bool {
        self.stage != "retired"
    }
}

fn forms(name: &str, root: &X509) -> [Document; 3] {
    [
        document(&format!("/{name}.pem"), PEM, root.to_pem().unwrap_or_default()),
        document(&format!("/{name}.crt"), "application/x-x509-ca-cert", root.to_der().unwrap_or_default()),
        document(&format!("/{name}.mobileconfig"), "application/x-apple-aspen-config", mobileconfig(root)),
    ]
}

fn document(path: &str, content_type: &str, body: Vec<u8>) -> Document {
    Document { path: path.to_owned(), content_type: content_type.to_owned(), body }
}

fn short_id(id: &Sha256) -> String {
    hex::encode(&id[..SHORT_ID_BYTES])
}

/// The root's name, safe as text in HTML and XML.
fn escaped_title(root: &X509) -> String {
    let subject = root.subject_name();
    let entry = subject.entries_by_nid(Nid::COMMONNAME).last().or_else(|| subject.entries().last());
    let title = entry.and_then(|entry| entry.data().to_string().ok()).unwrap_or_else(|| "Unnamed CA".to_owned());
    let escape = |letter: char| match letter {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(letter)),
        // XML cannot hold these at all.
        '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.to_string(),
        _ => letter.to_string(),
    };
    title.chars().map(escape).collect()
}
