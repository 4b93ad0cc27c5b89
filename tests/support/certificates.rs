//! A certificate authority for one test.

use std::net::IpAddr;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, CrlNumber, SubjectAlternativeName,
};
use openssl::x509::{X509, X509Builder, X509CrlBuilder, X509Name, X509RevokedBuilder};

use super::unique_name;

/// A certificate and its private key.
pub struct Identity {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Identity {
    pub fn certificate_pem(&self) -> Vec<u8> {
        self.certificate.to_pem().unwrap()
    }

    pub fn key_pem(&self) -> Vec<u8> {
        self.key.private_key_to_pem_pkcs8().unwrap()
    }
}

pub struct Authority(Identity);

impl Authority {
    pub fn new() -> Authority {
        Authority(sign(&unique_name("authority"), None, |builder| {
            builder.append_extension(BasicConstraints::new().ca().build().unwrap()).unwrap();
        }))
    }

    pub fn certificate_pem(&self) -> Vec<u8> {
        self.0.certificate_pem()
    }

    /// A certificate for a server or a client. `hosts` are DNS names and IP addresses.
    pub fn issue(&self, common_name: &str, hosts: &[&str]) -> Identity {
        sign(common_name, Some(&self.0), |builder| {
            let mut names = SubjectAlternativeName::new();
            for host in hosts {
                if host.parse::<IpAddr>().is_ok() {
                    names.ip(host)
                } else {
                    names.dns(host)
                };
            }
            if !hosts.is_empty() {
                let names = names.build(&builder.x509v3_context(None, None)).unwrap();
                builder.append_extension(names).unwrap();
            }
        })
    }

    /// A revocation list in PEM that holds `identity` alone.
    pub fn revoke(&self, identity: &Identity) -> Vec<u8> {
        let mut entry = X509RevokedBuilder::new().unwrap();
        entry.set_serial_number(identity.certificate.serial_number()).unwrap();
        entry.set_revocation_date(&long_ago()).unwrap();

        let unused = X509Builder::new().unwrap();
        let context = unused.x509v3_context(Some(&self.0.certificate), None);
        let signer = AuthorityKeyIdentifier::new().issuer(true).build(&context).unwrap();
        let number = CrlNumber::new(BigNum::from_u32(1).unwrap()).unwrap().build().unwrap();

        let mut list = X509CrlBuilder::new().unwrap();
        list.set_issuer_name(self.0.certificate.subject_name()).unwrap();
        list.set_last_update(&long_ago()).unwrap();
        list.set_next_update(&tomorrow()).unwrap();
        list.append_extension(signer).unwrap();
        list.append_extension(number).unwrap();
        list.add_revoked(entry.build()).unwrap();
        list.sign(&self.0.key, MessageDigest::sha256()).unwrap();
        list.build().unwrap().to_pem().unwrap()
    }
}

/// Without an `issuer` the certificate signs itself.
fn sign(
    common_name: &str,
    issuer: Option<&Identity>,
    extend: impl FnOnce(&mut X509Builder),
) -> Identity {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_nid(Nid::COMMONNAME, common_name).unwrap();
    let name = name.build();
    let serial = BigNum::from_u32(rand::random()).unwrap().to_asn1_integer().unwrap();

    let mut builder = X509Builder::new().unwrap();
    builder.set_version(2).unwrap();
    builder.set_serial_number(&serial).unwrap();
    builder.set_subject_name(&name).unwrap();
    builder
        .set_issuer_name(issuer.map_or(&name, |issuer| issuer.certificate.subject_name()))
        .unwrap();
    builder.set_not_before(&long_ago()).unwrap();
    builder.set_not_after(&tomorrow()).unwrap();
    builder.set_pubkey(&key).unwrap();
    extend(&mut builder);
    // Not SHA-256, so that channel binding has to take the hash from the certificate.
    builder.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha384()).unwrap();
    Identity { certificate: builder.build(), key }
}

fn long_ago() -> Asn1Time {
    Asn1Time::from_unix(0).unwrap()
}

fn tomorrow() -> Asn1Time {
    Asn1Time::days_from_now(1).unwrap()
}
