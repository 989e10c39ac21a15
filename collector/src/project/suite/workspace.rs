//! What cargo and rustc say about a project before it is built.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::{Metadata, MetadataCommand, Package};

use super::CargoFlags;
use super::cargo_config::CargoConfig;

pub struct Workspace {
    pub root: PathBuf,
    /// Our own folder, `alloc-flame/` in cargo's target directory.
    pub own_dir: PathBuf,
    /// The first line of `rustc --version`.
    pub toolchain: String,
    pub(super) host: String,
    /// The folder in which cargo runs, which decides its configuration, toolchain and default package.
    pub(super) folder: PathBuf,
    pub(super) metadata: Metadata,
    pub(super) config: CargoConfig,
}

/// The program that cargo names in `variable` for its subcommands, or else `default`.
pub(super) fn tool(variable: &str, default: &str) -> OsString {
    std::env::var_os(variable).unwrap_or_else(|| default.into())
}

impl Workspace {
    /// The workspace that cargo would use when run in `folder` with `flags`.
    pub fn find(folder: &Path, flags: &CargoFlags) -> Result<Self> {
        let mut command = MetadataCommand::new();
        command.current_dir(folder).no_deps();
        if let Some(path) = &flags.manifest_path {
            command.manifest_path(path);
        }
        let config = CargoConfig::of(folder);
        // rustc is started first, so that it runs while cargo does.
        let rustc = Command::new(config.tool("rustc"))
            .arg("-vV")
            .current_dir(folder)
            .stdout(std::process::Stdio::piped())
            .spawn();
        let metadata = command.exec();
        let rustc = rustc
            .and_then(|child| child.wait_with_output())
            .context("cannot run rustc; install Rust and put it on the PATH")?;
        let metadata = match metadata {
            Err(cargo_metadata::Error::CargoMetadata { stderr }) => {
                let reason = stderr.trim().trim_start_matches("error: ");
                bail!("{reason}\nRun this in a cargo project, or name one with --manifest-path")
            }
            other => other.context("cannot run `cargo metadata`; install Rust and put it on the PATH")?,
        };
        let version = String::from_utf8_lossy(&rustc.stdout);
        let host = version.lines().find_map(|line| line.strip_prefix("host: "));
        let target_dir = match &flags.target_dir {
            Some(dir) => folder.join(dir),
            None => metadata.target_directory.clone().into(),
        };
        Ok(Self {
            root: metadata.workspace_root.clone().into(),
            own_dir: std::path::absolute(target_dir.join("alloc-flame"))?,
            toolchain: version.lines().next().unwrap_or_default().to_owned(),
            host: host.context("`rustc -vV` names no host")?.to_owned(),
            folder: folder.to_owned(),
            metadata,
            config,
        })
    }

    pub fn members(&self) -> &[Package] {
        &self.metadata.packages
    }

    /// 95 for Rust 1.95.
    pub(super) fn minor_version(&self) -> u32 {
        self.toolchain.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(u32::MAX)
    }
}
