//! Joining profiles that hold different tests.

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::{Census, Moment, Profile, Recording};

impl Profile {
    /// Adds the tests of `other`, with its losses and warnings. Call [`Profile::sorted`] after.
    pub fn absorb(&mut self, other: Profile) {
        let new_id = self.stacks.import(&other.stacks);
        for mut test in other.tests {
            for site in test.places_mut() {
                site.stack = new_id(site.stack);
            }
            self.tests.push(test);
        }
        for (file, lines) in other.excerpts {
            self.excerpts.entry(file).or_default().extend(lines);
        }
        self.recording.quality = self.recording.quality.and(other.recording.quality);
        self.recording.probes.extend(other.recording.probes);
        self.recording.warnings.extend(other.recording.warnings);
    }

    /// Gives the test at `to` the holders and the census at the peak that the test at `from` of another run has.
    pub fn take_peak(&mut self, to: usize, mut other: Profile, from: usize) {
        let new_id = self.stacks.import(&other.stacks);
        for mut snapshot in other.tests[from].snapshots.drain(..).filter(|it| it.at == Moment::Peak) {
            snapshot.places.iter_mut().for_each(|place| place.stack = new_id(place.stack));
            self.tests[to].snapshots.push(snapshot);
        }
        let mut censuses = FxHashMap::<_, Box<Census>>::default();
        for site in other.tests[from].sites.iter() {
            let key = || (new_id(site.stack), site.type_.clone());
            site.census.iter().for_each(|census| censuses.entry(key()).or_default().absorb(census));
        }
        for site in self.tests[to].sites.iter_mut() {
            site.census = censuses.remove(&(site.stack, site.type_.clone()));
        }
    }
}

/// Joins profiles, each given with the name of its file, into what one run would have written.
pub fn merge(inputs: impl IntoIterator<Item = Result<(String, Profile)>>) -> Result<Profile> {
    let mut inputs = inputs.into_iter();
    let Some((first, mut merged)) = inputs.next().transpose()? else {
        bail!("no profile to merge; name at least one");
    };
    let mut holders: std::collections::BTreeMap<_, _> =
        merged.tests.iter().map(|test| (test.key.clone(), first.clone())).collect();
    for input in inputs {
        let (name, profile) = input?;
        ensure!(
            merged.recording.sample_bytes == profile.recording.sample_bytes,
            "{first} and {name} differ in --sample; record every part with the same settings"
        );
        for test in &profile.tests {
            if let Some(holder) = holders.insert(test.key.clone(), name.clone()) {
                bail!(
                    "{holder} and {name} both hold the test `{}`; merge only profiles of different tests, such as the parts of one --partition",
                    test.key.name
                );
            }
        }
        ensure!(
            (merged.recording.source, &merged.recording.build)
                == (profile.recording.source, &profile.recording.build),
            "{first} and {name} differ in backend, toolchain, target, cargo profile or features; record every part with the same settings"
        );
        join_selections(&mut merged.recording, &profile.recording)
            .map_err(|cause| cause.context(format!("cannot merge {name} with {first}")))?;
        merged.absorb(profile);
    }
    let partition = &mut merged.recording.partition;
    partition.take_if(|partition| partition.parts.len() == partition.of as usize);
    partition.iter_mut().for_each(|partition| partition.is_merged = true);
    Ok(merged.sorted())
}

fn join_selections(into: &mut Recording, other: &Recording) -> Result<()> {
    into.unfiltered &= other.unfiltered;
    match (&mut into.partition, &other.partition) {
        (None, None) => {}
        (Some(ours), Some(theirs)) if ours.of == theirs.of => ours.parts.extend(&theirs.parts),
        _ => {
            bail!("they were not split the same way; give every run the same N in --partition I/N")
        }
    }
    Ok(())
}
