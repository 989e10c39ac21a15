//! The formats that a profile can be rendered in.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A flamegraph
    Svg,
    /// A self-contained report
    Html,
    /// One line per stack, for speedscope and other flamegraph tools
    Folded,
    /// Each test's totals
    Json,
    /// Ranked tests, each with its top lines
    Text,
    /// Gzipped protobuf for `go tool pprof`, Pyroscope and Parca
    Pprof,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Svg => "svg",
            Self::Html => "html",
            Self::Folded => "folded",
            Self::Json => "json",
            Self::Text => "txt",
            Self::Pprof => "pb.gz",
        }
    }

    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "svg" => Self::Svg,
            "html" | "htm" => Self::Html,
            "folded" | "collapsed" => Self::Folded,
            "json" => Self::Json,
            "txt" | "text" => Self::Text,
            "pprof" | "pb" | "gz" => Self::Pprof,
            _ => return None,
        })
    }
}
