//! `/proc/PID/stat`: one line of numbered fields. See proc_pid_stat(5).

use std::time::Duration;

use super::Pid;
use super::paths::read;

/// The fields that we read, numbered as in the manual page.
#[derive(Clone, Copy)]
enum Field {
    State = 3,
    ChildMinorFaults = 11,
    Threads = 20,
    StartTime = 22,
    Processor = 39,
}

/// The fields after the task's name, which may itself hold spaces and brackets.
struct Stat(String);

impl Stat {
    fn of(task: Pid) -> Option<Self> {
        Some(Self(read(task, "stat").ok()?.rsplit_once(')')?.1.to_owned()))
    }

    fn get(&self, field: Field) -> Option<&str> {
        self.0.split_whitespace().nth(field as usize - Field::State as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    /// Running, or waiting for something.
    Active,
    /// Held by job control or a debugger.
    Stopped,
    Ended,
}

pub fn thread_state(thread: Pid) -> ThreadState {
    match Stat::of(thread).as_ref().and_then(|stat| stat.get(Field::State)) {
        None | Some("Z" | "X") => ThreadState::Ended,
        Some("T" | "t") => ThreadState::Stopped,
        Some(_) => ThreadState::Active,
    }
}

/// When the process started, in clock ticks since boot. `None` once all its threads have ended.
pub fn start_time(process: Pid) -> Option<u64> {
    let stat = Stat::of(process)?;
    let has_ended = stat.get(Field::State)? == "Z" && stat.get(Field::Threads)? == "1";
    stat.get(Field::StartTime).filter(|_| !has_ended)?.parse().ok()
}

/// Whether the process is known never to have waited for a child. Any child would have added page faults.
pub fn has_reaped_no_child(process: Pid) -> bool {
    Stat::of(process).is_some_and(|stat| stat.get(Field::ChildMinorFaults) == Some("0"))
}

/// When and where a thread last ran.
pub struct LastRun {
    /// The time on the scheduler's clock for that processor.
    pub ended: Duration,
    pub processor: usize,
    /// How often the thread has gone to sleep.
    pub sleeps: u64,
}

/// `None` where the kernel has no `/proc/PID/sched`.
pub fn last_run(thread: Pid) -> Option<LastRun> {
    let text = read(thread, "sched").ok()?;
    let value = |name| Some(text.lines().find_map(|line| line.strip_prefix(name))?.split_once(':')?.1.trim());
    Some(LastRun {
        // These are milliseconds with six decimals.
        ended: Duration::from_nanos(value("se.exec_start")?.replace('.', "").parse().ok()?),
        processor: Stat::of(thread)?.get(Field::Processor)?.parse().ok()?,
        sleeps: value("nr_voluntary_switches")?.parse().ok()?,
    })
}
