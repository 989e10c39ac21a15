//! `cargo alloc-flame`: hands over to the `alloc-flame` that is installed beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let sibling = std::env::current_exe().map(|path| path.with_file_name("alloc-flame"));
    let program = sibling.ok().filter(|path| path.exists()).unwrap_or_else(|| "alloc-flame".into());
    // cargo passes the subcommand's name first, which tells `alloc-flame` to default to `test`.
    let mut arguments = std::env::args_os().skip(1).peekable();
    arguments.next_if(|first| first == "alloc-flame");
    let error = Command::new(&program).arg("alloc-flame").args(arguments).exec();
    eprintln!("error: cannot run {}: {error}; install alloc-flame again", program.display());
    ExitCode::from(2)
}
