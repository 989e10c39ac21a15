//! The terminal's second screen, while a traced command runs.
//!
//! The terminal's mode stays as it is, so Ctrl-C and the command's input work as ever. What would be
//! written to it through stderr is held back, and its end is shown when the screen is left.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::{Frame, Terminal};

use super::{child, terminal};

/// For the last output to arrive. A process that lives on may keep the pipe open.
const LAST_OUTPUT: Duration = Duration::from_millis(50);

pub struct Screen {
    /// Without the buffer, each character would be a write of its own.
    terminal: Terminal<CrosstermBackend<BufWriter<File>>>,
    /// Where stderr led.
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
                    let mut output = output.lock().unwrap_or_else(PoisonError::into_inner);
                    output.extend_from_slice(&buffer[..length]);
                    child::keep_end(&mut output);
                }
            })?;
            screen.stderr = Some(io::stderr().as_fd().try_clone_to_owned()?);
            rustix::stdio::dup2_stderr(writer)?;
        }
        Ok(screen)
    }

    /// `draw` also gets the output that is held back.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame, &str)) {
        let output =
            String::from_utf8_lossy(&self.output.lock().unwrap_or_else(PoisonError::into_inner)).into_owned();
        // A terminal that has gone does not end the recording.
        let _ = self.terminal.draw(|frame| draw(frame, &output));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(self.terminal.backend_mut(), LeaveAlternateScreen);
        if let Some(stderr) = &self.stderr {
            let _ = rustix::stdio::dup2_stderr(stderr);
            std::thread::sleep(LAST_OUTPUT);
            terminal::relay(self.output.lock().unwrap_or_else(PoisonError::into_inner).trim_ascii_end());
        }
    }
}
