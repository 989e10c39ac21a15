//! Whether a thread's seccomp filters let it survive some system calls. A filter may end the process for any
//! call that the program itself never makes, as systemd's `SystemCallFilter=` does.

use anyhow::{Context, Result, ensure};
use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, sock_filter};
use rustc_hash::FxHashSet;

use super::tracee::Tracee;
use crate::support::procfs;

const PTRACE_SECCOMP_GET_FILTER: u32 = 0x420c;
const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

pub fn check(threads: impl Iterator<Item = Tracee>, system_calls: &[u32]) -> Result<()> {
    // The filters that we have ourselves are those of a container that we share, and we make these calls too.
    let mut seen = FxHashSet::from_iter([Some(0), procfs::seccomp_filters(std::process::id())]);
    for tracee in threads.filter(|it| seen.insert(procfs::seccomp_filters(it.0))) {
        let filters = Vec::from_iter((0..).map_while(|index| read_filter(tracee, index)));
        filters.first().context(
            "it has a seccomp filter, which could end it at one of the recorder's system calls; run as root, and outside any container, so that the filter can be read",
        )?;
        for &number in system_calls {
            ensure!(
                filters.iter().all(|filter| is_harmless(filter, number)),
                "its seccomp filter could end it at system call {number}, which the recorder makes; allow that call, or have the filter return an error"
            );
        }
    }
    Ok(())
}

fn read_filter(tracee: Tracee, index: u64) -> Option<Vec<sock_filter>> {
    // SAFETY: with a null buffer the request only counts. It then writes that many instructions.
    unsafe {
        let length = tracee.request(PTRACE_SECCOMP_GET_FILTER, index, 0).ok()?;
        let mut filter = vec![sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; length];
        tracee.request(PTRACE_SECCOMP_GET_FILTER, index, filter.as_mut_ptr() as usize).ok().map(|_| filter)
    }
}

/// Follows every way through the filter that the call can take with any arguments.
fn is_harmless(filter: &[sock_filter], number: u32) -> bool {
    const HARMLESS: [u32; 3] = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_LOG, libc::SECCOMP_RET_ERRNO];
    const CLASS: u32 = 0x07;
    // Each is an instruction's index, and the accumulator's value there if that is known.
    let (mut waiting, mut seen) = (vec![(0, None::<u32>)], FxHashSet::default());
    while let Some((at, value)) = waiting.pop() {
        let Some(&sock_filter { code, jt, jf, k }) = filter.get(at) else { return false };
        let (code, mut next) = (u32::from(code), Vec::new());
        match code & CLASS {
            BPF_RET if code == BPF_RET && HARMLESS.contains(&(k & libc::SECCOMP_RET_ACTION_FULL)) => {}
            BPF_RET => return false,
            BPF_LD if code == BPF_LD | BPF_ABS && k == 0 => next.push((0, Some(number))),
            BPF_LD if code == BPF_LD | BPF_ABS && k == 4 => next.push((0, Some(AUDIT_ARCH_X86_64))),
            BPF_JMP if code == BPF_JMP | BPF_JA => next.push((k as usize, value)),
            BPF_JMP => {
                let holds = value.and_then(|value| match code & !CLASS {
                    BPF_JEQ => Some(value == k),
                    BPF_JGT => Some(value > k),
                    BPF_JGE => Some(value >= k),
                    BPF_JSET => Some(value & k != 0),
                    _ => None,
                });
                next.extend((holds != Some(false)).then_some((jt.into(), value)));
                next.extend((holds != Some(true)).then_some((jf.into(), value)));
            }
            _ => next.push((0, None)),
        }
        let states = next.into_iter().map(|(skipped, value)| (at + 1 + skipped, value));
        waiting.extend(states.filter(|&state| seen.insert(state)));
    }
    true
}
