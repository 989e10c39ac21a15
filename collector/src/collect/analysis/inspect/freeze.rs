//! Keeps a process stopped while its streams are read and its heap is scanned.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use crate::support::procfs::Pid;
use crate::support::ptrace::{Registers, while_stopped};

/// A thread that has not stopped by then is held up in the kernel, as by a `vfork`.
const PATIENCE: Duration = Duration::from_secs(20);

/// The threads run on when this is dropped.
pub struct Frozen {
    pub threads: BTreeMap<Pid, Registers>,
    tracer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Frozen {
    pub fn new(process: Pid) -> Result<Self> {
        let ((send_result, result), (thaw, wait_for_thaw)) = (mpsc::channel(), mpsc::channel());
        let tracer = std::thread::Builder::new().stack_size(super::THREAD_STACK_BYTES).spawn(move || {
            let send_threads = send_result.clone();
            let outcome = while_stopped(process, PATIENCE, move |stopped| {
                let threads = stopped.threads().filter_map(|it| Some((it.0, it.registers().ok()?)));
                let _ = send_threads.send(Ok(threads.collect()));
                let _ = wait_for_thaw.recv();
                Ok(())
            });
            outcome.unwrap_or_else(|error| _ = send_result.send(Err(error)));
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
