//! Gets a stream ready for a thread's next entry: begins it, writes the time, and says which thread writes.

use std::sync::atomic::Ordering::Relaxed;

use super::stacks::update_short_name;
use crate::recorder::describe::Output;
use crate::recorder::os::sys;
use crate::recorder::process;
use crate::recorder::thread::{AtEnd, Thread};
use crate::recorder::transport::Stream;
use crate::recorder::transport::connection::{self, Shared};
use crate::recorder::wire::description::Description;
use crate::recorder::wire::entry::Entry;
use crate::recorder::workspace::{self, Workspace};

/// Runs `work` once the stream is ready for this thread's next event.
#[inline(always)]
pub fn with_stream(thread: &Thread, work: impl FnOnce(&mut Workspace) -> Option<()>) {
    let Some(shared) = connection::current().filter(|_| !thread.is_muted.get()) else { return };
    let had_memory = workspace::with_any(
        thread,
        #[inline(always)]
        |workspace| {
            if !workspace.stream.is_sole_writer() {
                prepare(thread, shared, workspace)?;
            }
            work(workspace)
        },
    );
    if had_memory.is_none() {
        shared.header.drops.fetch_add(1, Relaxed);
    }
}

#[inline(always)]
fn prepare(thread: &Thread, shared: &Shared, workspace: &mut Workspace) -> Option<()> {
    let (process, token) = process::current();
    if workspace.stream.belongs_to(token) {
        workspace.stream.stamp(&shared.header, process)?;
    } else {
        if workspace.stream.has_ever_begun() {
            workspace.forget_stacks();
        }
        workspace.stream.begin(process, token)?;
    }
    if workspace.stream.thread.is_none() {
        name_thread(thread, shared, &mut workspace.stream)
    } else {
        Some(())
    }
}

/// Writes which thread the following entries belong to, and gives that thread a key if it has none.
#[cold]
#[inline(never)]
fn name_thread(thread: &Thread, shared: &Shared, stream: &mut Stream) -> Option<()> {
    // A signal handler must not send the thread's key through another stream in between.
    thread.muted(|| {
        let (told, (_, token)) = (&thread.builtin, process::current());
        let earlier = told.token.replace(Some(token));
        if earlier != Some(token) {
            let earlier_key = told.key.replace(Some(connection::new_key(&shared.header)));
            if earlier.is_some_and(|earlier| earlier.image() != token.image()) {
                told.parent.set(earlier_key);
            }
            told.has_full_name.set(false);
            told.short_name.take();
            thread.call_at_end(AtEnd::TellBuiltin, end_thread);
        }
        stream.write(Entry::Thread {
            thread: told.key.get()?,
            parent: told.parent.get(),
            tid: sys::thread_id(),
        })?;
        stream.thread = told.key.get();
        update_short_name(thread, stream)
    })
}

fn end_thread(thread: &Thread) {
    if thread.builtin.token.get() == process::token() {
        with_stream(thread, |Workspace { stream, .. }| {
            update_short_name(thread, stream)?;
            stream.send(Description::ThreadEnd)
        });
    }
}
