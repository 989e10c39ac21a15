//! What became of a line's blocks, in words.
//!
//! A reallocated block moves to the line that reallocated it, with its count of steps. So a line's
//! chain can be longer than its own calls, and its blocks can end their life elsewhere.

use std::collections::BTreeSet;

use super::Part;
use crate::profile::{Coverage, Growth, Metric, Site};
use crate::support::text::{counted, grouped};

/// Whether other lines must have made some of the steps of the site's longest chain.
pub fn shares_growth(site: &Site) -> bool {
    site.growth.is_some_and(|growth| u64::from(growth.steps) > site.reallocations)
}

pub fn growth_phrase(Growth { steps, to_bytes }: Growth, is_shared: bool) -> String {
    let (count, size) = (grouped(steps.into()), counted(to_bytes, "byte"));
    match steps {
        _ if is_shared => format!("grew to {size} in {count} steps over several lines"),
        1 => format!("grew once to {size}"),
        _ => format!("grew {count} times to {size}"),
    }
}

/// The site's longest chain of reallocations, if it has more than one step.
pub fn chain(site: &Site) -> Option<String> {
    site.growth.filter(|growth| growth.steps > 1).map(|growth| growth_phrase(growth, shares_growth(site)))
}

fn freed(site: &Site) -> u64 {
    site.lifetimes.into_iter().fold(0, u64::saturating_add)
}

/// A lower bound on how many of the site's blocks another line reallocated: those that were neither freed nor
/// leaked here.
pub fn passed_on(site: &Site) -> u64 {
    if site.sampled.is_some() {
        return 0;
    }
    site.allocations.saturating_sub(freed(site)).saturating_sub(site.leaked_blocks)
}

/// A phrase on the site's blocks that were never freed. It gives a count, such as `9 of 10`, unless that is all
/// of them.
pub fn leak(site: &Site, coverage: Coverage) -> Option<String> {
    if !Metric::Leaked.is_known(coverage) {
        return None;
    }
    if let Some(sampled) = &site.sampled {
        let end = if sampled.may_lack_frees { "not seen to be freed" } else { "never freed" };
        return (site.leaked_blocks > 0).then(|| format!("about {} {end}", grouped(site.leaked_blocks)));
    }
    let blocks = freed(site).saturating_add(site.leaked_blocks).max(site.blocks());
    match site.leaked_blocks {
        0 => None,
        leaked if leaked < blocks => Some(format!("{} of {} never freed", grouped(leaked), grouped(blocks))),
        _ => Some("never freed".to_owned()),
    }
}

/// For each region around a call site's stacks, how many bytes are still live when that region ends.
pub fn outliving(parts: &[Part]) -> Vec<String> {
    let regions = BTreeSet::from_iter(parts.iter().filter_map(|part| part.region));
    let remark = |region| {
        let site = Part::sum(parts.iter().filter(|part| part.region == Some(region)));
        let repeats = Some(site.region_repeats).filter(|&repeats| repeats > 0 && site.outlived > 0)?;
        let bytes = counted(site.outlived.div_ceil(repeats), "byte");
        let about = if site.sampled.is_some() { "about " } else { "" };
        Some(format!("{about}{bytes} per repeat outlive {region} ({})", counted(repeats, "repeat")))
    };
    regions.into_iter().filter_map(remark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_not_credited_with_the_steps_of_others() {
        let growth = Some(Growth { steps: 7, to_bytes: 512 });
        let said = |reallocations| chain(&Site { reallocations, growth, ..Site::default() }).unwrap();
        assert_eq!(said(7), "grew 7 times to 512 bytes");
        assert_eq!(said(2), "grew to 512 bytes in 7 steps over several lines");
    }

    #[test]
    fn a_leak_counts_every_block() {
        let said = |at_once, leaked_blocks| {
            let lifetimes = [at_once, 0, 0, 0, 0, 0, 0, 0];
            leak(&Site { allocations: 10, lifetimes, leaked_blocks, ..Site::default() }, Coverage::FULL)
        };
        assert_eq!(said(1, 9).unwrap(), "9 of 10 never freed");
        assert_eq!(said(0, 10).unwrap(), "never freed");
        assert_eq!(said(0, 1).unwrap(), "1 of 10 never freed");
        assert_eq!(said(10, 0), None);
    }
}
