//! `--live`, in a real terminal.

use std::process::Command;

use crate::kernel::eventually;
use crate::recorder::build;
use crate::support::{BINARY, Run, has_program, totals};

#[test]
fn the_screen_follows_the_program_and_gives_its_output_back() {
    if !has_program("tmux") {
        return;
    }
    let (program, folder) = (build("phases", &[]), tempfile::tempdir().unwrap());
    let tmux = |arguments: &[&str]| {
        let mut command = Command::new("tmux");
        command.args(["-f", "/dev/null", "-S"]).arg(folder.path().join("socket")).args(arguments);
        command.current_dir(&folder).run().exits(0).stdout
    };
    let shows = |text: &str| {
        eventually(text, || Some(tmux(&["capture-pane", "-p"])).filter(|screen| screen.contains(text)))
    };
    // The shell ends by itself if the test fails.
    let script = "trap : INT; \"$0\" collect --live --every 100ms --duration 5m -o p.json -- \"$1\"; echo status $?; sleep 60";
    tmux(&["new-session", "-d", "-x150", "-y20", "sh", "-c", script, BINARY, program.text()]);
    shows("Ctrl-C ends the recording");
    tmux(&["send-keys", "lll", "Enter"]);
    // A capture can fall within a redraw, so the whole row is awaited.
    let is_row = |line: &str| line.contains("12.0 kB") && line.contains(" phases.c:27 leak");
    eventually("the leak has its row", || tmux(&["capture-pane", "-p"]).lines().any(is_row).then_some(()));
    tmux(&["send-keys", "f", "Enter"]);
    shows("50.0 MB live");
    tmux(&["send-keys", "C-c"]);
    let screen = shows("status ");
    tmux(&["kill-server"]);
    assert!(
        screen.contains("status 0") && screen.contains("done") && !screen.contains("over time"),
        "{screen}"
    );
    assert_eq!(totals(&folder.path().join("p.json"))["tests"][0]["leaked_bytes"], 50_012_000);
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    if has_program("setsid") {
        let mut command = Command::new("setsid");
        command.args(["--wait", BINARY, "collect", "--live", "--", "true"]).run().exits(2).says("--every");
    }
}
