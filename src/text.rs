//! Decoding, clipping and escaping of text that comes from outside.

use std::fmt::Write;

/// Ends the note that `clip` puts in place of the middle.
pub(crate) const LEFT_OUT: &str = " characters left out …]";

/// Reads a text file however it was saved: UTF-8, UTF-16 or Latin-1, any line ending, BOM or not.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0x7F, 0, 1..=0xFF, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, 0, 1..=0xFF, ..] => utf16(bytes, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
            match std::str::from_utf8(bytes) {
                Ok(text) => text.to_owned(),
                Err(_) => bytes.iter().map(|&byte| char::from(byte)).collect(),
            }
        }
    };
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

/// At most about `limit` characters: the start and the end, and how much lay between them.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let head: String = text.chars().take(limit / 2).collect();
    let tail: String = text.chars().skip(length - limit / 2).collect();
    format!("{head}[… {}{LEFT_OUT}{tail}", length - limit / 2 * 2)
}

/// One printable line of at most `limit` characters.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Replaces whatever could steer a terminal (escapes, other controls, bidi overrides) with `\u{FFFD}`.
pub(crate) fn printable(text: &str) -> String {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    let shown = |c| if steers(c) { char::REPLACEMENT_CHARACTER } else { c };
    text.chars().filter(|&c| c != '\r').map(shown).collect()
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(64).collect();
    candidates.into_iter().min_by_key(|name| strsim::damerau_levenshtein(&word, &name.to_lowercase()))
}

/// The 1-based line that holds the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::with_capacity(bytes.len() * 2), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// A short name for some content: the first 128 bits of the SHA-256 of its length-prefixed parts.
pub(crate) fn fingerprint<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        digest.update(&(part.as_ref().len() as u64).to_le_bytes());
        digest.update(part.as_ref());
    }
    hex(&digest.finish().as_ref()[..16])
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let clean = "// café\nint x;\n";
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        let saved = [
            clean.replace('\n', "\r\n").into_bytes(),
            clean.replace('\n', "\r").into_bytes(),
            format!("\u{FEFF}{clean}").into_bytes(),
            utf16(&format!("\u{FEFF}{clean}"), u16::to_le_bytes),
            utf16(&format!("\u{FEFF}{clean}"), u16::to_be_bytes),
            utf16(clean, u16::to_le_bytes),
            utf16(clean, u16::to_be_bytes),
            b"// caf\xE9\nint x;\n".to_vec(),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes), clean, "{bytes:?}");
        }
    }

    #[test]
    fn clipping_keeps_both_ends() {
        assert_eq!(clip("abcdefghij", 4), "ab[… 6 characters left out …]ij");
        assert_eq!(one_line("a\n  b c d", 4), "a b…");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_bytes_reach_a_terminal_as_controls(bytes: Vec<u8>) {
            let shown = printable(&decode(&bytes));
            prop_assert!(shown.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
        }
    }
}
