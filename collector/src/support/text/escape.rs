//! Keeping names and paths as text wherever they are written.

use std::borrow::Cow;

/// Spells out control characters, so that a name stays on its line and cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    // U+FFFE and U+FFFF are not control characters, but XML 1.0 cannot hold them.
    let is_unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    // Nearly all names are plain ASCII, which this checks many bytes at a time.
    let is_plain = text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    if is_plain || !text.contains(is_unprintable) {
        return text.into();
    }
    let mut spelled = String::new();
    for c in text.chars() {
        if is_unprintable(c) { spelled.extend(c.escape_default()) } else { spelled.push(c) }
    }
    spelled.into()
}

/// [`printable`] for text that has several lines.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Escapes an element's text or a quoted attribute, in XML or HTML.
pub fn escape_xml(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// Quotes `text` for the shell if necessary, so that a suggested command can be pasted.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:=,+@".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}
