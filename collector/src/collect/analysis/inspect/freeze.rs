//! Holding every thread of a process still, in a way that neither it nor its parent notices.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::support::arch::Registers;
use crate::support::procfs::{self, Pid, ThreadState};

/// A thread that has not stopped by then is held up in the kernel, as by a `vfork`.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_micros(100);

/// The threads run on when this is dropped.
pub struct Frozen {
    pub threads: BTreeMap<Pid, Registers>,
    tracer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Frozen {
    /// A thread of its own does the tracing. When it ends, the kernel releases every thread that it still
    /// traces, whatever state that is in.
    pub fn new(process: Pid) -> Result<Self> {
        let ((send_result, result), (thaw, wait_for_thaw)) = (mpsc::channel(), mpsc::channel());
        let tracer = std::thread::Builder::new().stack_size(super::THREAD_STACK_BYTES).spawn(move || {
            let mut seized = Vec::new();
            let _ = send_result.send(stop_all(process, &mut seized));
            let _ = wait_for_thaw.recv();
            seized.into_iter().for_each(release);
        })?;
        let mut frozen = Self { threads: BTreeMap::new(), tracer: Some((thaw, tracer)) };
        frozen.threads = result.recv()??;
        Ok(frozen)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        if let Some((thaw, tracer)) = self.tracer.take() {
            drop(thaw);
            let _ = tracer.join();
        }
    }
}

fn request(request: libc::c_uint, thread: Pid, data: usize) -> io::Result<()> {
    // SAFETY: the only request here that writes to our memory is `PTRACE_GETSIGINFO`, and its `data` is the
    // address of a `siginfo_t`. The others take `data` as a number.
    match unsafe { libc::ptrace(request as _, thread, 0_usize, data) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn stop_all(process: Pid, seized: &mut Vec<Pid>) -> Result<BTreeMap<Pid, Registers>> {
    let (mut stopped, since) = (BTreeMap::new(), Instant::now());
    let has_ended = |thread| procfs::thread_state(thread) == ThreadState::Ended;
    loop {
        // A thread can start another until it has stopped, so this repeats until no new one turns up.
        let mut running = procfs::threads(process);
        running.retain(|&thread| !stopped.contains_key(&thread) && !has_ended(thread));
        if running.is_empty() {
            return Ok(stopped);
        }
        for &thread in &running {
            match request(libc::PTRACE_SEIZE as _, thread, 0) {
                Ok(()) => seized.push(thread),
                Err(_) if has_ended(thread) => continue,
                Err(error) => return Err(error).context("a debugger has it, or ptrace is not allowed here"),
            }
            let _ = request(libc::PTRACE_INTERRUPT as _, thread, 0);
        }
        for thread in running {
            loop {
                match Registers::take(thread) {
                    Ok(registers) => break stopped.extend([(thread, registers)]),
                    Err(_) if has_ended(thread) => break,
                    Err(_) if since.elapsed() > PATIENCE => bail!("one of its threads did not stop"),
                    Err(_) => std::thread::sleep(POLL),
                }
            }
        }
    }
}

/// A thread that stopped for a signal of its own is given that signal back.
fn release(thread: Pid) {
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    let is_signal = request(libc::PTRACE_GETSIGINFO as _, thread, &raw mut info as usize).is_ok()
        && info.si_code >> 8 != libc::PTRACE_EVENT_STOP;
    let _ = request(libc::PTRACE_DETACH as _, thread, if is_signal { info.si_signo as usize } else { 0 });
}
