//! Has a system call go on that a stop has broken off.
//!
//! The kernel restarts most calls by itself. But a transfer that has moved some bytes returns short, and some waits
//! fail with `EINTR`. A transfer is made again for the rest, and a wait for the time that is left.

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use libc::{c_long, user_regs_struct};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::net::SocketType;
use rustix::net::sockopt::{Timeout, socket_timeout, socket_type};

use super::stub::{self, Place, SYSCALL_BYTES};
use super::tracee::Tracee;
use super::waits::Waits;
use crate::support::procfs::{self, Pid};

/// As a call's result, this has the kernel make the call again, unless a handler of a signal runs first.
const RESTART_UNLESS_HANDLED: i64 = -514;
/// `IOV_MAX`.
const MOST_BUFFERS: u64 = 1024;
/// The words of a `struct msghdr`.
const MESSAGE_WORDS: usize = 7;

/// A call to make in the place of the one that was broken off.
struct Sequel {
    arguments: [u64; 6],
    /// Words that the call needs in memory.
    data: Vec<u64>,
    /// The argument that is to point to those.
    pointer: Option<usize>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// The same wait, for a shorter time.
    Wait,
    /// The rest of a transfer, of which this many bytes have just been moved.
    Rest(u64),
    /// Like `Rest`, where the data is a message's header and then its list of buffers.
    RestOfMessage(u64),
    /// A `ppoll` of a socket for what is left of its timeout. The data is a `pollfd` and that time.
    Poll,
}

struct Call {
    process: Pid,
    tracee: Tracee,
    number: c_long,
    arguments: [u64; 6],
}

/// If this fails, the program sees what it would under a debugger.
pub fn system_call(process: Pid, tracee: Tracee, place: &Place, waits: &Waits) -> Option<()> {
    let mut registers = tracee.general_registers().ok()?;
    let (number, result) = (registers.orig_rax as c_long, registers.rax as i64);
    // `close` has closed its descriptor even when it fails.
    (number >= 0 && number != libc::SYS_close).then_some(())?;
    let call = Call { process, tracee, number, arguments: stub::arguments(&mut registers).map(|it| *it) };
    let sequel = if result == -i64::from(libc::EINTR) {
        registers.rax = RESTART_UNLESS_HANDLED as u64;
        tracee.set_registers(registers).ok()?;
        call.shorter_wait(|| waits.time_slept(tracee.0))?
    } else {
        call.rest(u64::try_from(result).ok().filter(|&moved| moved > 0)?)?
    };
    // The numbers mean other calls after `int 0x80`.
    (tracee.read(registers.rip - SYSCALL_BYTES, 2) == [0x0f, 0x05]).then_some(())?;
    start(tracee, place, registers, sequel)
}

/// Leads the thread into the stub, as if the sequel had just been broken off there.
fn start(tracee: Tracee, place: &Place, own: user_regs_struct, mut sequel: Sequel) -> Option<()> {
    let stub = place.get(tracee)?;
    let mut new = user_regs_struct { rip: stub.carry_on + SYSCALL_BYTES, ..own };
    match sequel.kind {
        Kind::Poll => {
            let again = user_regs_struct { rax: own.orig_rax, rip: own.rip - SYSCALL_BYTES, ..own };
            new.rbx = stub::push_frame(tracee, &again).ok()?;
            (new.rsp, new.rbp) = (new.rbx, -i64::from(libc::EAGAIN) as u64);
            (new.rip, new.orig_rax) = (stub.wait_first + SYSCALL_BYTES, libc::SYS_ppoll as u64);
        }
        // The call is itself a sequel, and keeps its frame. So any number of stops take no more of the stack.
        Kind::Wait if own.rip == new.rip => new.rsp = new.rbx,
        _ if own.rip == new.rip => {}
        _ => {
            new.rbx = stub::push_frame(tracee, &own).ok()?;
            (new.rsp, new.rbp) = (new.rbx, 0);
        }
    }
    new.rsp = new.rsp.checked_sub(size_of_val(&sequel.data[..]) as u64)?;
    match sequel.kind {
        Kind::Wait => {}
        Kind::Rest(moved) => new.rbp += moved,
        Kind::RestOfMessage(moved) => {
            (new.rbp, sequel.data[2]) = (new.rbp + moved, new.rsp + 8 * MESSAGE_WORDS as u64)
        }
        Kind::Poll => sequel.arguments[2] = new.rsp + 8,
    }
    sequel.pointer.into_iter().for_each(|index| sequel.arguments[index] = new.rsp);
    tracee.write_words(new.rsp, &sequel.data).ok()?;
    stub::set_arguments(&mut new, &sequel.arguments);
    tracee.set_registers(user_regs_struct { rax: RESTART_UNLESS_HANDLED as u64, ..new }).ok()
}

fn timespec(time: Duration) -> Vec<u64> {
    vec![time.as_secs(), time.subsec_nanos().into()]
}

impl Call {
    fn file(&self) -> Option<File> {
        procfs::duplicate(self.process, self.arguments[0] as i32).ok()
    }

    /// `None` for a call that has no timeout.
    fn shorter_wait(&self, slept: impl FnOnce() -> Duration) -> Option<Sequel> {
        let mut arguments = self.arguments;
        let (side, event) = match self.number {
            libc::SYS_epoll_wait | libc::SYS_epoll_pwait => {
                let millis = u64::try_from(arguments[3] as i32).ok()?;
                arguments[3] = millis.saturating_sub(slept().as_millis() as u64);
                return Some(Sequel { arguments, data: Vec::new(), pointer: None, kind: Kind::Wait });
            }
            libc::SYS_rt_sigtimedwait => return self.with_time_at(2, slept),
            libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => return self.with_time_at(3, slept),
            libc::SYS_io_getevents => return self.with_time_at(4, slept),
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => {
                (Timeout::Recv, libc::POLLIN)
            }
            libc::SYS_accept | libc::SYS_accept4 => (Timeout::Recv, libc::POLLIN),
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => {
                (Timeout::Send, libc::POLLOUT)
            }
            _ => return None,
        };
        let left = socket_timeout(self.file()?, side).ok()??.saturating_sub(slept());
        let data = [vec![u64::from(arguments[0] as u32) | (event as u64) << 32], timespec(left)].concat();
        Some(Sequel { arguments: [0, 1, 0, 0, 0, 0], data, pointer: Some(0), kind: Kind::Poll })
    }

    /// For a wait whose argument with this index points to its timeout.
    fn with_time_at(&self, index: usize, slept: impl FnOnce() -> Duration) -> Option<Sequel> {
        let [seconds, nanos] = self.tracee.read_words(self.arguments[index], 2).try_into().ok()?;
        let left =
            Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanos))?.saturating_sub(slept());
        Some(Sequel {
            arguments: self.arguments,
            data: timespec(left),
            pointer: Some(index),
            kind: Kind::Wait,
        })
    }

    /// `None` unless the call is one that returns only when it has moved all its bytes, and has some left.
    fn rest(&self, moved: u64) -> Option<Sequel> {
        let mut arguments @ [_, buffer, length, ..] = self.arguments;
        let (flags, needed) = match self.number {
            libc::SYS_write | libc::SYS_writev => (0, 0),
            libc::SYS_sendto => (arguments[3], 0),
            libc::SYS_sendmsg => (arguments[2], 0),
            libc::SYS_recvfrom => (arguments[3], libc::MSG_WAITALL),
            libc::SYS_recvmsg => (arguments[2], libc::MSG_WAITALL),
            _ => return None,
        };
        (flags as i32 & (needed | libc::MSG_DONTWAIT | libc::MSG_PEEK) == needed).then_some(())?;
        let (data, kind) = match self.number {
            libc::SYS_writev => {
                let buffers = self.buffers_after(buffer, length, moved)?;
                arguments[2] = buffers.len() as u64 / 2;
                (buffers, Kind::Rest(moved))
            }
            libc::SYS_sendmsg | libc::SYS_recvmsg => {
                let [_, _, list, count, control, ..]: [u64; MESSAGE_WORDS] =
                    self.tracee.read_words(buffer, MESSAGE_WORDS).try_into().ok()?;
                // Control data has been sent with the first byte, but could still be received with a later one.
                (self.number == libc::SYS_sendmsg || control == 0).then_some(())?;
                let buffers = self.buffers_after(list, count, moved)?;
                (
                    [vec![0, 0, 0, buffers.len() as u64 / 2, 0, 0, 0], buffers].concat(),
                    Kind::RestOfMessage(moved),
                )
            }
            _ => {
                arguments[2] = length.checked_sub(moved).filter(|&left| left > 0)?;
                arguments[1] += moved;
                (Vec::new(), Kind::Rest(moved))
            }
        };
        let file = self.file()?;
        let type_ = file.metadata().ok()?.file_type();
        let is_stream =
            type_.is_fifo() || rustix::termios::isatty(&file) || socket_type(&file) == Ok(SocketType::STREAM);
        (is_stream && !fcntl_getfl(&file).ok()?.contains(OFlags::NONBLOCK)).then_some(())?;
        Some(Sequel { arguments, pointer: (!data.is_empty()).then_some(1), data, kind })
    }

    /// What is left of a list of `iovec`s after its first `moved` bytes, if anything.
    fn buffers_after(&self, list: u64, count: u64, mut moved: u64) -> Option<Vec<u64>> {
        let mut left = Vec::new();
        for &[start, length] in
            self.tracee.read_words(list, 2 * count.min(MOST_BUFFERS) as usize).as_chunks().0
        {
            let done = moved.min(length);
            moved -= done;
            left.extend([start.wrapping_add(done), length - done].into_iter().filter(|_| done < length));
        }
        Some(left).filter(|left| !left.is_empty())
    }
}
