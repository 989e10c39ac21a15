//! Where the shim's samples go.

use crate::recorder::sample::Reporter;
use crate::recorder::thread::Thread;
use crate::recorder::usdt::Probe;
use crate::recorder::wire::sample::Sample;
use crate::recorder::{builtin, probes};
use crate::tls;

pub struct Sampler;

impl Reporter for Sampler {
    #[inline(always)]
    fn thread() -> &'static Thread {
        tls::thread()
    }

    fn report(sample: Sample) {
        builtin::sampled(tls::thread(), sample);
        if Probe::Sample.is_attached() {
            probes::sampled(tls::thread(), sample);
        }
    }
}
