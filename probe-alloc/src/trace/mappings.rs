//! Which file is mapped at an address. `/proc/self/maps` is read, because the loader's own list
//! is behind a lock that a fork can strand.

use super::sys::File;

/// Room for the longest line: its numbers and a path of `PATH_MAX`.
pub type LineBuffer = [u8; 8192];

pub struct Mapping<'a> {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub path: &'a [u8],
    /// Where the start of the same file is readable, if it is.
    pub header: Option<u64>,
}

/// Calls `found` with the mapping that holds `address`.
pub fn find<T>(address: u64, buffer: &mut LineBuffer, found: impl FnOnce(&Mapping) -> T) -> Option<T> {
    // Unlike `self`, this still works after the main thread has exited.
    let file = File::open(c"/proc/thread-self/maps", false)?;
    let (mut filled, mut header) = (0, None);
    loop {
        let read = file.read(buffer.get_mut(filled..)?);
        if read == 0 {
            return None;
        }
        filled += read;
        let mut consumed = 0;
        for line in buffer.get(..filled)?.split_inclusive(|&byte| byte == b'\n') {
            let Some(text) = line.strip_suffix(b"\n") else { break };
            consumed += line.len();
            let (mut mapping, is_readable, inode) = parse(text)?;
            if mapping.file_offset == 0 && is_readable && header.is_none_or(|(_, last)| last != inode) {
                header = Some((mapping.start, inode));
            }
            if (mapping.start..mapping.end).contains(&address) {
                mapping.header = header.filter(|&(_, of)| of == inode && inode != 0).map(|(start, _)| start);
                return Some(found(&mapping));
            }
        }
        buffer.copy_within(consumed..filled, 0);
        filled -= consumed;
    }
}

/// `55d0-55e0 r-xp 00001000 fe:00 1234    /path`
fn parse(line: &[u8]) -> Option<(Mapping<'_>, bool, u64)> {
    let number = |field: &[u8], radix| u64::from_str_radix(str::from_utf8(field).ok()?, radix).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut range = fields.next()?.split(|&byte| byte == b'-');
    let (start, end) = (number(range.next()?, 16)?, number(range.next()?, 16)?);
    let is_readable = fields.next()?.starts_with(b"r");
    let file_offset = number(fields.next()?, 16)?;
    let inode = number(fields.nth(1)?, 10)?;
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    Some((Mapping { start, end, file_offset, path, header: None }, is_readable, inode))
}
