//! `--help`, grouped by the user's question as the manual is.

use clap::Command;
use clap::builder::styling::Styles;

use crate::project::suite::CargoFlags;

struct Question {
    heading: &'static str,
    /// Each command with its summary. An empty summary stands for the command's own.
    commands: &'static [(&'static str, &'static str)],
    /// The long flags of `test` and `collect` that are listed under this heading.
    flags: &'static [&'static str],
}

const QUESTIONS: [Question; 5] = [
    Question {
        heading: "What allocates",
        commands: &[
            ("test", ""),
            ("nextest", ""),
            ("collect", ""),
            ("sites", ""),
            ("advise", ""),
            ("render", ""),
            ("merge", ""),
        ],
        flags: &["scope", "focus", "ignore", "top"],
    },
    Question {
        heading: "What did my change do",
        commands: &[
            ("test --base REV", "Show what a branch changed, line by line"),
            ("diff", ""),
            ("log", ""),
            ("init", ""),
            ("check", ""),
            ("accept", ""),
            ("github", ""),
        ],
        flags: &["base", "runs", "config"],
    },
    Question {
        heading: "Why does memory grow",
        commands: &[
            ("collect --every 10s", "Follow a running program; `sites --metric growth` then names the leak"),
            ("test --inspect", "Find holders, and unused or idle bytes; `collect` takes it too"),
            ("why", ""),
            ("track", ""),
        ],
        flags: &["every", "live", "serve", "sample", "inspect"],
    },
    Question {
        heading: "What corrupts the heap",
        commands: &[("test --guard", "Catch overruns, late writes and bad frees; `collect` takes it too")],
        flags: &["guard", "protect"],
    },
    Question {
        heading: "Setting up",
        commands: &[
            ("doctor", ""),
            ("probes", ""),
            ("completions", ""),
            ("man", ""),
            ("help", "Explain a command"),
        ],
        flags: &[],
    },
];

fn commands(program: &Command) -> String {
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let width = QUESTIONS.iter().flat_map(|it| it.commands).map(|(name, _)| name.len()).max().unwrap_or(0);
    let row = |&(name, own): &(&str, &str)| {
        let about = program.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
        format!("  {literal}{name:width$}{literal:#}  {}\n", about.as_deref().unwrap_or(own))
    };
    let group = |it: &Question| {
        format!("{header}{}:{header:#}\n{}\n", it.heading, String::from_iter(it.commands.iter().map(row)))
    };
    QUESTIONS.iter().map(group).chain([format!("{header}Options:{header:#}\n")]).collect()
}

fn with_headings(mut command: Command) -> Command {
    // clap orders headings by their first flag, and moves a modified flag to the end. So flags are modified
    // in the order that the headings should have, with cargo's last.
    for question in &QUESTIONS {
        for &flag in question.flags {
            let id =
                command.get_arguments().find(|it| it.get_long() == Some(flag)).map(|it| it.get_id().clone());
            if let Some(id) = id {
                command = command.mut_arg(id, |flag| flag.help_heading(question.heading));
            }
        }
    }
    let of_cargo = command.get_arguments().filter(|it| it.get_help_heading() == Some(CargoFlags::HEADING));
    let of_cargo: Vec<_> = of_cargo.map(|it| it.get_id().clone()).collect();
    of_cargo.into_iter().fold(command, |command, id| command.mut_arg(id, |flag| flag))
}

pub fn grouped(program: Command) -> Command {
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{{options}}{{after-help}}",
        commands(&program)
    );
    program
        .help_template(template)
        .mut_subcommand("test", with_headings)
        .mut_subcommand("nextest", with_headings)
        .mut_subcommand("log", with_headings)
        .mut_subcommand("collect", with_headings)
}
