//! Runs the scripts of `action.yml` as GitHub's runner would, in a shallow checkout of a pull request.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::server::{Server, TOKEN};
use crate::review::scratch::{Scratch, git};
use crate::support::{BINARY, Ran, Run, repository};

pub const ARTIFACT_URL: &str = "https://example.invalid/artifacts/1";

pub struct Runner {
    pub origin: Scratch,
    pub server: Server,
    pub workspace: PathBuf,
    /// The values of `${{ }}`.
    pub context: BTreeMap<String, String>,
}

impl Runner {
    /// For the pull request from `change` to `main`. It was opened when `main` was at `named_base`.
    pub fn new(origin: Scratch, named_base: &str) -> Self {
        let head = origin.git(&["rev-parse", "change"]);
        let event =
            json!({"pull_request": {"number": 7, "head": {"sha": head}, "base": {"sha": named_base}}});
        fs::write(origin.path("event.json"), event.to_string()).unwrap();
        origin.git(&["checkout", "--quiet", "-b", "merge", "main"]);
        origin.git(&["merge", "--quiet", "--no-ff", "--no-edit", "change"]);
        Self::at(origin, "merge")
    }

    /// For a push of `reference`, which was at `before`.
    pub fn for_push(origin: Scratch, reference: &str, before: &str, is_forced: bool) -> Self {
        let repository = json!({"default_branch": "main"});
        let event =
            json!({"ref": reference, "before": before, "forced": is_forced, "repository": repository});
        fs::write(origin.path("event.json"), event.to_string()).unwrap();
        Self::at(origin, reference.rsplit('/').next().unwrap())
    }

    fn at(origin: Scratch, branch: &str) -> Self {
        let context = [
            ("inputs.archive", ""),
            ("inputs.sha256", ""),
            ("inputs.args", "--lib\n--no-default-features"),
            ("inputs.command", ""),
            ("inputs.name", "alloc-flame"),
            ("inputs.comment", "true"),
            ("inputs.token", TOKEN),
            ("steps.upload.outputs.artifact-url", ARTIFACT_URL),
        ];
        let context = context.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let runner = Self {
            workspace: origin.path("the runner's checkout"),
            origin,
            server: Server::start(),
            context,
        };
        runner.check_out(branch);
        runner
    }

    pub fn check_out(&self, branch: &str) {
        let _ = fs::remove_dir_all(&self.workspace);
        let url = format!("file://{}", self.origin.root.display());
        git(
            &self.origin.root,
            &["clone", "--quiet", "--depth=1", "--branch", branch, &url, self.workspace.to_str().unwrap()],
        );
    }

    pub fn bash(&self, script: &str) -> Command {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]).current_dir(&self.workspace);
        bash.env("PATH", path)
            .env("no_proxy", "127.0.0.1")
            .env_remove("CARGO_TARGET_DIR")
            .env_remove("GITHUB_TOKEN");
        bash.env("GITHUB_API_URL", &self.server.url).env("GITHUB_REPOSITORY", "owner/name");
        bash.env("GITHUB_ACTION_PATH", repository().join("scripts/action"));
        bash.env("GITHUB_WORKSPACE", &self.workspace);
        for (name, file) in [
            ("GITHUB_EVENT_PATH", "event.json"),
            ("GITHUB_OUTPUT", "outputs"),
            ("GITHUB_STEP_SUMMARY", "summary.md"),
            ("GITHUB_PATH", "path"),
            ("GIT_CONFIG_GLOBAL", "gitconfig"),
            ("RUNNER_TEMP", "tmp"),
        ] {
            bash.env(name, self.origin.path(file));
        }
        bash
    }

    /// Runs the step whose name starts with `name`.
    pub fn step(&mut self, name: &str) -> Ran {
        let action = fs::read_to_string(repository().join("scripts/action/action.yml")).unwrap();
        let step = action.split("    - name: ").find(|step| step.starts_with(name)).unwrap();
        let (settings, script) = step.split_once("run: |\n").unwrap();
        let mut bash = self.bash(script);
        for (name, expression) in
            settings.lines().filter_map(|line| line.strip_prefix("        ")?.split_once(": ${{ "))
        {
            bash.env(name, &self.context[expression.trim_end_matches(" }}")]);
        }
        for file in ["outputs", "summary.md"] {
            fs::write(self.origin.path(file), "").unwrap();
        }
        let ran = bash.run();
        for line in fs::read_to_string(self.origin.path("outputs")).unwrap().lines() {
            let (name, value) = line.split_once('=').unwrap();
            self.context.insert(format!("steps.test.outputs.{name}"), value.to_owned());
        }
        ran
    }

    pub fn summary(&self) -> String {
        fs::read_to_string(self.origin.path("summary.md")).unwrap()
    }
}
