//! Export to pprof, with the sample types of a Go heap profile.

mod message;
mod scrape;

use std::hash::BuildHasher;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Request;
use super::table::Table;
use crate::profile::{FrameId, Metric, Site};
use crate::report::select::wording::plain;
use crate::report::select::{self, Caveat, SelectedTest, View};
use message::{Function, Label, Line, Location, Mapping, Sample, ValueType};
pub use scrape::scrape;

const MAPPING_ID: u64 = 1;
/// Higher levels are slow on stacks that repeat a few frames.
const GZIP_LEVEL: u32 = 2;

/// Addresses lie below this.
const ADDRESS_LIMIT: u64 = 1 << 63;

/// Makes up an address for a frame, since a profile stores none and some scrapers tell frames apart by
/// nothing else. The same frame gets the same address in every profile.
fn address(view: &View, id: FrameId) -> u64 {
    let frame = view.frame(id);
    FxBuildHasher.hash_one((view.name(id), &frame.file, frame.line)) % ADDRESS_LIMIT
}

/// One sample type.
#[derive(Clone, Copy)]
enum Column {
    Of(Metric),
    LeakedBlocks,
}

const HEAP_COLUMNS: [Column; 4] =
    [Column::Of(Metric::Calls), Column::Of(Metric::Bytes), Column::LeakedBlocks, Column::Of(Metric::Leaked)];

impl Column {
    fn name(self) -> &'static str {
        match self {
            Self::Of(Metric::Calls) => "alloc_objects",
            Self::Of(Metric::Bytes) => "alloc_space",
            Self::LeakedBlocks => "inuse_objects",
            Self::Of(Metric::Leaked) => "inuse_space",
            Self::Of(other) => other.name(),
        }
    }

    fn unit(self) -> &'static str {
        if matches!(self, Self::Of(metric) if metric.is_bytes()) { "bytes" } else { "count" }
    }

    /// The metric that a recording must know for this column to mean something.
    fn metric(self) -> Metric {
        if let Self::Of(metric) = self { metric } else { Metric::Leaked }
    }

    fn of(self, site: &Site) -> u64 {
        if let Self::Of(metric) = self { metric.of(site) } else { site.leaked_blocks }
    }
}

struct Builder<'a> {
    view: &'a View<'a>,
    /// The whole message except its samples, strings and functions.
    message: message::Profile,
    /// The samples so far. Protobuf reads consecutive messages as one, so each sample is written as soon as
    /// it is made.
    gzip: BufWriter<GzEncoder<Vec<u8>>>,
    strings: Table<String>,
    /// The name and file of each function.
    functions: Table<(i64, i64)>,
    locations: FxHashMap<FrameId, u64>,
    by_address: FxHashMap<u64, u64>,
}

impl Builder<'_> {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.insert_copy(text).into()
    }

    fn comment(&mut self, text: &str) {
        let index = self.string(text);
        self.message.comment.push(index);
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    fn location(&mut self, frame_id: FrameId) -> u64 {
        if let Some(&id) = self.locations.get(&frame_id) {
            return id;
        }
        let frame = self.view.frame(frame_id);
        let name = self.string(&self.view.name(frame_id));
        let filename = self.string(frame.file.as_deref().unwrap_or_default());
        let function_id = u64::from(self.functions.insert((name, filename))) + 1;
        let (address, all) = (address(self.view, frame_id), &mut self.message.location);
        let line = vec![Line { function_id, line: frame.line.map_or(0, i64::from) }];
        let id = *self.by_address.entry(address).or_insert_with(|| {
            all.push(Location { id: all.len() as u64 + 1, mapping_id: MAPPING_ID, address, line });
            all.len() as u64
        });
        self.locations.insert(frame_id, id);
        id
    }

    fn add_test(&mut self, test: &SelectedTest, columns: &[Column]) -> Result<()> {
        let key = &test.key;
        let texts = [
            ("test", Some(&*test.label)),
            ("package", key.package.as_deref()),
            ("binary", key.binary.as_deref()),
        ];
        let label: Vec<Label> = texts
            .into_iter()
            .filter_map(|(key, text)| {
                text.map(|text| Label { key: self.string(key), text: self.string(text) })
            })
            .collect();
        for site in test.sites.iter().filter(|site| columns.iter().any(|column| column.of(site) > 0)) {
            let values = columns.iter().map(|column| i64::try_from(column.of(site)).ok());
            let value = values.collect::<Option<_>>().with_context(|| {
                format!("a figure of `{}` is larger than pprof can hold; record it again", test.label)
            })?;
            let frames = self.view.frame_ids(site.stack);
            let location_id = frames.into_iter().rev().map(|frame| self.location(frame)).collect();
            let sample = vec![Sample { location_id, value, label: label.clone() }];
            self.gzip.write_all(&message::Profile { sample, ..Default::default() }.encode_to_vec())?;
        }
        Ok(())
    }
}

pub(super) fn export(request: &Request, time_nanos: i64) -> Result<Vec<u8>> {
    let mut builder = Builder {
        view: &request.view,
        message: message::Profile { time_nanos, ..Default::default() },
        gzip: BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(GZIP_LEVEL))),
        strings: Table::default(),
        functions: Table::default(),
        locations: FxHashMap::default(),
        by_address: FxHashMap::default(),
    };
    // The format requires the empty string at index 0.
    builder.string("");
    for caveat in request.profile.notes() {
        builder.comment(&caveat);
    }

    // pprof has no "unknown", and a zero would pass for a measurement.
    let measured = || request.tests.iter().filter(|test| test.coverage.calls);
    let wanted = Column::Of(request.metric);
    let extra = HEAP_COLUMNS.iter().all(|column| column.name() != wanted.name()).then_some(wanted);
    let mut columns = Vec::new();
    for column in HEAP_COLUMNS.into_iter().chain(extra) {
        if let Some(test) = measured().find(|test| !column.metric().is_known(test.coverage)) {
            builder.comment(&format!("{} is left out: it is unknown for {}", column.name(), test.label));
        } else {
            let sample_type = builder.value_type(column.name(), column.unit());
            builder.message.sample_type.push(sample_type);
            columns.push(column);
        }
    }
    let shown = columns.iter().find(|column| column.name() == wanted.name()).unwrap_or(&HEAP_COLUMNS[0]);
    builder.message.default_sample_type = builder.string(shown.name());
    // Sampled values are already scaled up, so the period is only for information.
    builder.message.period_type = Some(builder.value_type("space", "bytes"));
    builder.message.period = request.profile.stored.recording.sample_bytes.map_or(1, |bytes| bytes as i64);
    let symbolized = Mapping {
        id: MAPPING_ID,
        memory_limit: ADDRESS_LIMIT,
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
    };
    builder.message.mapping.push(symbolized);

    for test in &request.tests {
        let caveats = Caveat::phrases(&test.caveats());
        if !caveats.is_empty() && test.ran() {
            builder.comment(&format!("{}: {}", test.label, caveats.join("; ")));
        }
        let sampled =
            columns.iter().filter(|it| matches!(it, Column::Of(metric) if test.margin(*metric).is_some()));
        for column in sampled {
            let total = select::estimates::total(test, column.metric());
            builder.comment(&format!("{}: {} is {total}, in 95% of runs", test.label, column.name()));
        }
        if test.coverage.calls {
            builder.add_test(test, &columns)?;
        }
    }
    let function = |(id, &(name, filename))| Function { id, name, filename };
    builder.message.function = (1..).zip(builder.functions.values()).map(function).collect();
    builder.message.string_table = builder.strings.values().into_iter().map(|text| plain(text)).collect();
    builder.gzip.write_all(&builder.message.encode_to_vec())?;
    Ok(builder.gzip.into_inner()?.finish()?)
}
