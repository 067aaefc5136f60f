//! Settings of Kafka's Java producer that librdkafka spells in another way.

use logwake_core::{Error, Result};
use regex::Regex;

use crate::config::Properties;

const RENAMED: [(&str, &str); 9] = [
    ("max.request.size", "message.max.bytes"),
    ("request.required.acks", "acks"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
    ("metadata.max.idle.ms", "metadata.max.age.ms"),
];

/// These say how the JVM client works inside, and change nothing that a broker sees.
const WITHOUT_EFFECT: [&str; 6] = [
    "key.serializer",
    "value.serializer",
    "max.block.ms",
    "ssl.protocol",
    "ssl.enabled.protocols",
    "ssl.truststore.password",
];

/// Settings that are librdkafka's already pass unchanged.
pub(crate) fn translate(mut properties: Properties) -> Result<Properties> {
    properties.retain(|name, _| !WITHOUT_EFFECT.contains(&name.as_str()));
    for (java, native) in RENAMED {
        if let Some(value) = properties.remove(java) {
            properties.insert(native.into(), value);
        }
    }
    if let Some(bytes) = properties.remove("buffer.memory") {
        let bytes: u64 =
            bytes.parse().map_err(|_| Error::config("buffer.memory must be a number of bytes"))?;
        properties.insert("queue.buffering.max.kbytes".into(), bytes.div_ceil(1024).to_string());
    }
    if let Some(mechanism) = properties.get_mut("sasl.mechanism") {
        mechanism.make_ascii_uppercase();
    }
    if let Some(login) = properties.remove("sasl.jaas.config") {
        properties.insert("sasl.username".into(), jaas_option(&login, "username")?);
        properties.insert("sasl.password".into(), jaas_option(&login, "password")?);
    }
    translate_stores(&mut properties)?;
    Ok(properties)
}

fn jaas_option(login: &str, name: &str) -> Result<String> {
    let pattern = format!(r#"\b{name}\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#);
    let found = Regex::new(&pattern).ok().and_then(|pattern| pattern.captures(login));
    let value = found.and_then(|found| found.iter().skip(1).flatten().next()).ok_or_else(|| {
        Error::config(format!("sasl.jaas.config has no {name}"))
            .with_remedy("use a PLAIN or SCRAM login; Java's other login modules cannot run here")
    })?;
    let mut characters = value.as_str().chars();
    Ok(std::iter::from_fn(|| {
        characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) })
    })
    .collect())
}

/// OpenSSL reads PEM files and PKCS #12 key stores, and not Java's own formats.
fn translate_stores(properties: &mut Properties) -> Result<()> {
    let mut kind = |name| properties.remove(name).map(|kind| kind.to_ascii_uppercase());
    let (trust_store, key_store) = (kind("ssl.truststore.type"), kind("ssl.keystore.type"));
    if let Some(path) = properties.remove("ssl.truststore.location") {
        if trust_store.as_deref() != Some("PEM") {
            return Err(Error::config("ssl.truststore.location must be a PEM file").with_remedy(
                "export the certificates with `keytool -list -rfc`, and set ssl.truststore.type=PEM",
            ));
        }
        properties.insert("ssl.ca.location".into(), path);
    }
    match key_store.as_deref() {
        Some("PEM") => {
            if let Some(path) = properties.remove("ssl.keystore.location") {
                properties.insert("ssl.key.location".into(), path.clone());
                properties.insert("ssl.certificate.location".into(), path);
            }
            Ok(())
        }
        None | Some("PKCS12") => Ok(()),
        Some(_) => Err(Error::config("ssl.keystore.type must be PEM or PKCS12")
            .with_remedy("convert the store with `keytool -importkeystore -deststoretype PKCS12`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jaas_login_gives_its_name_and_password() {
        let login = r#"org.apache.kafka.common.security.scram.ScramLoginModule required username='cdc' password="a \"b\";c\\";"#;
        let translated = translate([("sasl.jaas.config".into(), login.into())].into()).unwrap();
        assert_eq!(translated["sasl.username"], "cdc");
        assert_eq!(translated["sasl.password"], r#"a "b";c\"#);
    }
}
