//! The terminal's alternate screen, on which `--live` draws while a traced command runs.
//!
//! The terminal's mode is not changed, so Ctrl-C and the command's input work as usual. Output to stderr is
//! held back, and its last part is printed when the screen is left.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::{Frame, Terminal};

use super::{child, terminal};
use crate::support::locked;

/// How long to wait for the last output. A surviving process may hold the pipe open, so its end may never
/// come.
const LAST_OUTPUT: Duration = Duration::from_millis(50);

pub struct Screen {
    /// Without the buffer, each character would be a write of its own.
    terminal: Terminal<CrosstermBackend<BufWriter<File>>>,
    /// The original stderr, while a pipe takes its place.
    stderr: Option<OwnedFd>,
    output: Arc<Mutex<Vec<u8>>>,
}

impl Screen {
    pub fn enter() -> Result<Self> {
        let tty = File::options().write(true).open("/dev/tty").context(
            "--live needs a terminal; without one, use `--every TIME -o PROFILE` and `alloc-flame sites PROFILE --metric growth`",
        )?;
        let mut screen = Self {
            terminal: Terminal::new(CrosstermBackend::new(BufWriter::new(tty)))?,
            stderr: None,
            output: Arc::default(),
        };
        execute!(screen.terminal.backend_mut(), EnterAlternateScreen)?;
        if io::stderr().is_terminal() {
            let ((mut reader, writer), output) = (io::pipe()?, Arc::clone(&screen.output));
            std::thread::Builder::new().spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = reader.read(&mut buffer) {
                    let mut output = locked(&output);
                    output.extend_from_slice(&buffer[..length]);
                    child::keep_end(&mut output);
                }
            })?;
            screen.stderr = Some(io::stderr().as_fd().try_clone_to_owned()?);
            rustix::stdio::dup2_stderr(writer)?;
        }
        Ok(screen)
    }

    /// Draws one frame. The closure also receives the output that has been held back so far.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame, &str)) {
        let output = String::from_utf8_lossy(&locked(&self.output)).into_owned();
        // If the terminal has gone away, the recording still goes on.
        let _ = self.terminal.draw(|frame| draw(frame, &output));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(self.terminal.backend_mut(), LeaveAlternateScreen);
        if let Some(stderr) = &self.stderr {
            let _ = rustix::stdio::dup2_stderr(stderr);
            std::thread::sleep(LAST_OUTPUT);
            terminal::relay(locked(&self.output).trim_ascii_end());
        }
    }
}
