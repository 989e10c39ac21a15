//! Which tests to build and run, as the command line gives it.

use std::path::PathBuf;
use std::str::FromStr;

use crate::profile::TestKey;

/// The flags of `cargo test` that choose what is built.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = CargoFlags::HEADING)]
pub struct CargoFlags {
    /// Asks for full debug info in the workspace, since only the fields of types tell a `Weak` from an `Arc`.
    #[arg(skip)]
    pub needs_fields: bool,
    /// Has nextest run the tests, with these arguments.
    #[arg(skip)]
    pub nextest: Option<Vec<String>>,
    /// Hides cargo's progress and errors.
    #[arg(skip)]
    pub is_quiet: bool,
    /// Package to test
    #[arg(short, long, value_name = "SPEC")]
    package: Vec<String>,
    /// Test every package of the workspace
    #[arg(long, alias = "all")]
    workspace: bool,
    /// Package to leave out of --workspace
    #[arg(long, value_name = "SPEC")]
    exclude: Vec<String>,
    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Features to turn on, separated by commas or spaces
    #[arg(short = 'F', long)]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Turn off the default features
    #[arg(long)]
    no_default_features: bool,
    /// Build with optimisations
    #[arg(short, long, conflicts_with = "profile")]
    release: bool,
    /// Build with this cargo profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Build for this target
    #[arg(long, value_name = "TRIPLE")]
    pub(super) target: Option<String>,
    /// Cargo's target directory; the tests are built in a folder of their own inside it
    #[arg(long, value_name = "DIR")]
    pub(super) target_dir: Option<PathBuf>,
    /// Test only the library
    #[arg(long)]
    lib: bool,
    /// Test this binary
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Test every binary
    #[arg(long)]
    bins: bool,
    /// Test this integration test
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Test every target that has `test = true` [default]
    #[arg(long)]
    tests: bool,
    /// Test this example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// Test every example
    #[arg(long)]
    examples: bool,
    /// Test this benchmark
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// Test every benchmark, in a single pass
    #[arg(long)]
    benches: bool,
    /// Test every target
    #[arg(long)]
    all_targets: bool,
    /// Test only the library's documentation
    #[arg(long, conflicts_with_all = ["lib", "bin", "bins", "test", "tests", "example", "examples", "bench", "benches", "all_targets"])]
    pub doc: bool,
    /// Require that Cargo.lock stays as it is
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    frozen: bool,
}

fn switches(flags: &[(bool, &str)]) -> Vec<String> {
    flags.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| format!("--{name}")).collect()
}

fn options(flags: &[(&[String], &str)]) -> Vec<String> {
    flags
        .iter()
        .flat_map(|(values, name)| values.iter().map(move |value| format!("--{name}={value}")))
        .collect()
}

impl CargoFlags {
    /// The heading under which `--help` lists these flags.
    pub const HEADING: &str = "Passed on to cargo";

    pub fn profile_name(&self) -> &str {
        self.profile.as_deref().unwrap_or(if self.release { "release" } else { "test" })
    }

    /// The feature flags in a canonical order, however they were written.
    pub(super) fn feature_flags(&self) -> Vec<String> {
        let named =
            self.features.iter().flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty());
        let mut flags: Vec<String> = named.map(|name| format!("--features={name}")).collect();
        flags.extend(switches(&[
            (self.all_features, "all-features"),
            (self.no_default_features, "no-default-features"),
        ]));
        flags.sort();
        flags.dedup();
        flags
    }

    fn target_flags(&self) -> Vec<String> {
        let kinds = [
            (self.lib, "lib"),
            (self.bins, "bins"),
            (self.examples, "examples"),
            (self.benches, "benches"),
            (self.doc, "doc"),
        ];
        let named = [
            (&self.bin[..], "bin"),
            (&self.test, "test"),
            (&self.example, "example"),
            (&self.bench, "bench"),
        ];
        [switches(&kinds), options(&named)].concat()
    }

    pub(super) fn has_default_targets(&self) -> bool {
        self.target_flags().is_empty() && !self.tests && !self.all_targets
    }

    /// Whether a flag such as `--test NAME` asks for this target by name.
    pub(super) fn names_target(&self, key: &TestKey) -> bool {
        let kind = key.kind.as_deref().unwrap_or_default();
        self.target_flags().contains(&format!("--{kind}={}", key.name))
    }

    /// Whether the flags leave out a package or target that a plain run would test.
    pub(super) fn narrows(&self) -> bool {
        let narrows_targets = !self.target_flags().is_empty() && !self.tests && !self.all_targets;
        narrows_targets || !self.package.is_empty() || !self.exclude.is_empty()
    }

    /// The arguments for `cargo test`, except the manifest and target directory. `--tests` keeps doctests
    /// out.
    pub fn to_arguments(&self) -> Vec<String> {
        let tests = self.tests || self.has_default_targets();
        [
            options(&[
                (&self.package, "package"),
                (&self.exclude, "exclude"),
                (self.target.as_slice(), "target"),
            ]),
            switches(&[(self.workspace, "workspace"), (tests, "tests"), (self.all_targets, "all-targets")]),
            switches(&[(self.locked, "locked"), (self.offline, "offline"), (self.frozen, "frozen")]),
            vec![format!("--profile={}", self.profile_name())],
            self.feature_flags(),
            self.target_flags(),
        ]
        .concat()
    }

    /// [`Self::to_arguments`] as nextest spells them.
    pub fn for_nextest(&self) -> Vec<String> {
        let respell = |word: String| {
            word.strip_prefix("--profile=").map(|it| format!("--cargo-profile={it}")).unwrap_or(word)
        };
        self.to_arguments().into_iter().map(respell).collect()
    }
}

/// Which of the built tests to run. These may also follow `--`, as with `cargo test`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Filter {
    /// Run only tests whose name holds this text
    #[arg(value_name = "FILTER")]
    pub(super) names: Vec<String>,
    /// Match whole names
    #[arg(long)]
    pub(super) exact: bool,
    /// Leave out tests whose name holds this text
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Run only the ignored tests
    #[arg(long)]
    pub(super) ignored: bool,
    /// Run the ignored tests too
    #[arg(long)]
    pub(super) include_ignored: bool,
}

impl Filter {
    /// Selects the ignored tests too.
    pub fn every_test() -> Self {
        Self { include_ignored: true, ..Self::default() }
    }

    pub fn extend(&mut self, other: Self) {
        self.names.extend(other.names);
        self.skip.extend(other.skip);
        self.exact |= other.exact;
        self.ignored |= other.ignored;
        self.include_ignored |= other.include_ignored;
    }

    /// The filter as libtest's arguments.
    pub(super) fn to_arguments(&self) -> Vec<String> {
        let kinds =
            [(self.exact, "exact"), (self.ignored, "ignored"), (self.include_ignored, "include-ignored")];
        [switches(&kinds), options(&[(&self.skip, "skip")]), self.names.clone()].concat()
    }

    pub(super) fn matches(&self, filter: &str, name: &str) -> bool {
        if self.exact { name == filter } else { name.contains(filter) }
    }

    pub(super) fn accepts(&self, name: &str) -> bool {
        let matches = |filter: &String| self.matches(filter, name);
        (self.names.is_empty() || self.names.iter().any(matches)) && !self.skip.iter().any(matches)
    }

    pub(super) fn narrows(&self) -> bool {
        self.ignored || !self.names.is_empty() || !self.skip.is_empty()
    }
}

/// `I/N`: the I-th of N parts of a suite, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub(super) number: u32,
    pub(super) of: u32,
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let part = text
            .split_once('/')
            .and_then(|(number, of)| Some(Self { number: number.parse().ok()?, of: of.parse().ok()? }));
        part.filter(|part| (1..=part.of).contains(&part.number))
            .ok_or("expected I/N with I from 1 to N, such as 2/4")
    }
}
