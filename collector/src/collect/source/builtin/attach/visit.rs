//! Has a borrowed thread call the shim, with requests to it and room for its replies.

use std::fs::File;

use anyhow::Result;

use super::image::{self, Image};
use crate::collect::source::wire::attach::{Obstacle, RECORD_WORDS, REPLY_WORDS, Reply, Request};
use crate::support::procfs::{self, Pid};
use crate::support::ptrace::Borrowed;

const STACK_BYTES: u64 = 1 << 20;

/// Has the shim clean up after the last recording and, with `start`, begin another for the files that those words
/// describe. Returns the replies, and the shared memory of a new recording.
pub fn pay(
    pid: Pid,
    thread: &mut Borrowed,
    image: &Image,
    start: Option<(Request, &[u64])>,
) -> Result<(Vec<Reply>, Option<File>)> {
    let mut words = vec![0];
    let requests = image.resolutions.iter().copied().chain(start.map(|(request, _)| request));
    requests.for_each(|request| request.encode(|word| words.push(word)));
    words.extend(start.map_or(&[][..], |(_, files)| files));
    words[0] = words.len() as u64 - 1;

    // The first visit after a recording only closes that.
    let first = once(pid, thread, image, &words)?;
    if first.0 == [Reply::Refused(Obstacle::Busy)] { once(pid, thread, image, &words) } else { Ok(first) }
}

fn once(pid: Pid, thread: &mut Borrowed, image: &Image, words: &[u64]) -> Result<(Vec<Reply>, Option<File>)> {
    let bytes = 8 * (words.len() + 1 + REPLY_WORDS) as u64 + STACK_BYTES;
    let (memory, mut shared) = (image::map(thread, bytes)?, None);
    thread.tracee.write_words(memory, words)?;
    thread.call(image.entry, memory, memory + bytes, |descriptor| shared = open_anew(pid, descriptor))?;

    let replies = memory + size_of_val(words) as u64;
    let length =
        thread.tracee.read_words(replies, 1).first().map_or(0, |&length| REPLY_WORDS.min(length as usize));
    let records = thread.tracee.read_words(replies + 8, length);
    thread.system_call(libc::SYS_munmap, &[memory, bytes])?;
    Ok((records.as_chunks::<RECORD_WORDS>().0.iter().map_while(|&it| Reply::decode(it)).collect(), shared))
}

/// A mere copy of the descriptor would share the process's lease, and so could not see that.
fn open_anew(pid: Pid, descriptor: i32) -> Option<File> {
    let open = |path| File::options().read(true).write(true).open(path).ok();
    let through_copy =
        || procfs::duplicate(pid, descriptor).ok().and_then(|copy| open(procfs::own_fd_path(&copy)));
    open(procfs::descriptors(pid).join(descriptor.to_string())).or_else(through_copy)
}
