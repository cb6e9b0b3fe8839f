//! Files in Java's properties format, such as `client.properties` and `server.properties`.

use std::{fs::File, io::Read, path::Path};

use java_properties::PropertiesIter;

use crate::{Error, Result};

const LARGEST_FILE_BYTES: usize = 8 << 20;

/// The pairs in a file, in order, for [`ClientBuilder::set_all`](crate::ClientBuilder::set_all).
///
/// The file is UTF-8 unless a byte order mark says otherwise.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<(String, String)>> {
    let path = path.as_ref();
    let mut bytes = Vec::new();
    let pairs = match File::open(path).and_then(|file| file.take(LARGEST_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
    {
        Ok(..=LARGEST_FILE_BYTES) => parse(&bytes),
        Ok(_) => Err(Error::config(format!("it is larger than {LARGEST_FILE_BYTES} bytes"))),
        Err(error) => Err(Error::config(error)),
    };
    pairs.map_err(|error| error.context(format!("cannot read {}", path.display())))
}

/// As [`read`], for the contents of a file.
pub fn parse(bytes: &[u8]) -> Result<Vec<(String, String)>> {
    // The parser drops a last line that ends in a backslash, unless a line break follows.
    let (text, mut pairs) = (encoding_rs::UTF_8.decode(bytes).0 + "\n", Vec::new());
    PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|key, value| pairs.push((key, value)))
        .map_err(Error::config)?;
    // A comment may be in any encoding. A password that is would be sent wrong.
    match pairs.iter().find(|(_, value)| value.contains(char::REPLACEMENT_CHARACTER)) {
        Some((key, _)) => {
            Err(Error::config(format!("the value of {key} is not UTF-8")).with_hint("save the file as UTF-8"))
        }
        None => Ok(pairs),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_is_dropped_or_garbled() {
        let pairs = parse(b"# caf\xe9\nsasl.password=\\u00e9\\").unwrap();
        assert_eq!(pairs, [("sasl.password".to_owned(), "é".to_owned())]);
        assert!(parse(b"sasl.password=caf\xe9").unwrap_err().to_string().contains("sasl.password is not UTF-8"));
    }
}
