//! A release's command lines, profiles and budget file give what they gave then, and perhaps more.

use std::fs::read_to_string;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::RELEASES;
use crate::support::{Run, alloc_flame, fixture};

/// Fields that hold sentences for people. Their wording may change.
const PROSE: [&str; 4] = ["notes", "warnings", "hint", "reason"];

fn folders() -> impl Iterator<Item = PathBuf> {
    RELEASES.iter().map(|release| fixture("released").join(release))
}

#[derive(Clone, Copy, PartialEq)]
enum Promise {
    Values,
    Types,
}

/// The places at which `current` lacks or changes something that `released` has.
fn differences(place: &str, released: &Value, current: Option<&Value>, promise: Promise) -> Vec<String> {
    let is_kept = match (released, current) {
        (Value::Object(fields), Some(Value::Object(current))) => {
            let of_field = |(name, field): (&String, &Value)| {
                let promise = if PROSE.contains(&name.as_str()) { Promise::Types } else { promise };
                differences(&format!("{place}.{name}"), field, current.get(name), promise)
            };
            return fields.iter().flat_map(of_field).collect();
        }
        (Value::Array(items), Some(Value::Array(current))) => {
            let compared = match promise {
                Promise::Values => items.len().max(current.len()),
                Promise::Types => items.len().min(1),
            };
            let of_item = |index: usize| match items.get(index) {
                Some(item) => differences(&format!("{place}[{index}]"), item, current.get(index), promise),
                None => vec![format!("{place}[{index}]")],
            };
            return (0..compared).flat_map(of_item).collect();
        }
        (_, None) => false,
        (_, Some(current)) if promise == Promise::Values => released == current,
        (_, Some(current)) => {
            let kind = |value: &Value| (std::mem::discriminant(value), value.is_f64());
            kind(released) == kind(current)
        }
    };
    if is_kept { Vec::new() } else { vec![place.to_owned()] }
}

#[test]
fn only_additions_and_new_wording_pass_the_comparison() {
    let released = json!({"a": 1, "b": [{"c": null}], "notes": ["old"]});
    let changed = |current: Value, promise| differences("", &released, Some(&current), promise);
    let grown = json!({"a": 1, "b": [{"c": null, "d": 2}], "notes": ["new", "more"], "e": 3});
    assert_eq!(changed(grown, Promise::Values), [""; 0]);
    let other = json!({"a": 2, "b": [{}, {}], "notes": "old"});
    assert_eq!(changed(other, Promise::Values), [".a", ".b[0].c", ".b[1]", ".notes"]);
    assert_eq!(changed(json!({"a": 1.5, "b": [], "notes": ["old"]}), Promise::Types), [".a", ".b[0]"]);
}

#[test]
fn every_subcommand_flag_and_value_is_still_accepted() {
    // clap checks each word before it comes to `--help`, and nothing is run.
    let status = |line: &str| alloc_flame(line.split(' ')).arg("--help").run().code;
    for wrong in ["draw", "render --colour", "render --format gif", "test --timeout soon", "probes drop"] {
        assert_eq!(status(wrong), Some(2), "{wrong}");
    }
    for folder in folders() {
        let lines = read_to_string(folder.join("command-lines.txt")).unwrap();
        let refused: Vec<&str> = lines.lines().filter(|line| status(line) != Some(0)).collect();
        assert!(!lines.is_empty() && refused.is_empty(), "{refused:?}");
    }
}

#[test]
fn stored_profiles_and_budgets_give_the_same_answers() {
    for folder in folders() {
        let cases = read_to_string(folder.join("cases.txt")).unwrap();
        assert!(!cases.is_empty());
        for case in cases.lines() {
            let words: Vec<&str> = case.split(' ').collect();
            let [status, output, arguments @ ..] = &words[..] else { panic!("{case}") };
            let ran = alloc_flame(arguments).current_dir(&folder).run();
            assert_eq!(ran.code, status.parse().ok(), "{case}\n{}", ran.stderr);

            let expected = || read_to_string(folder.join("expected").join(output)).unwrap();
            if output.ends_with(".json") {
                // `track` measures anew on each run.
                let promise = if arguments[0] == "track" { Promise::Types } else { Promise::Values };
                let released = serde_json::from_str(&expected()).unwrap();
                let changed = differences("", &released, Some(&ran.json()), promise);
                assert!(changed.is_empty(), "{case}: {changed:?} changed in\n{}", ran.stdout);
            } else if *output != "-" {
                assert_eq!(ran.stdout, expected(), "{case}");
            }
        }
    }
}
