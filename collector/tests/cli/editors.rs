//! Advice in an editor and in code scanning, read by the real tools.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::review::scratch::{MANIFEST, Scratch};
use crate::support::{BINARY, Run, has_program, skip};

/// The vector that grows on line 5 could be reserved.
const FILE: &str = "src/the é.rs";
const GROWS: &str = "pub fn squares(count: u64) -> Vec<u64> {
    let mut all = Vec::new();
    for n in 0..count {
        // The column counts characters: é.
        all.push(n * n);
    }
    all
}
";
const LIBRARY: &str = "#[path = \"the é.rs\"]
pub mod grows;

#[test]
fn many() {
    std::hint::black_box(Vec::from_iter((0..100).map(|_| grows::squares(1000))));
}
";

/// A repository whose workspace is in the folder `crate`, and has been profiled.
fn profiled() -> (Scratch, std::path::PathBuf) {
    let manifest = format!("{MANIFEST}[workspace]\n");
    let files =
        [("crate/Cargo.toml", &*manifest), ("crate/src/lib.rs", LIBRARY), (&format!("crate/{FILE}"), GROWS)];
    let scratch = Scratch::new(&files);
    let workspace = scratch.root.join("crate");
    scratch.command(&["test"]).current_dir(&workspace).run().exits(0);
    (scratch, workspace)
}

#[test]
fn cargos_own_parser_reads_the_messages() {
    let (scratch, workspace) = profiled();
    let ran = scratch.command(&["advise", "--format=rustc"]).current_dir(workspace).run().exits(0);
    let messages = Vec::from_iter(ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()));
    let [cargo_metadata::Message::CompilerMessage(only)] = &messages[..] else { panic!("{messages:?}") };
    let span = &only.message.spans[0];
    assert_eq!((&*span.file_name, span.line_start, span.column_start, span.column_end), (FILE, 5, 9, 25));
    assert_eq!(only.message.code.as_ref().unwrap().code, "alloc_flame::reserve");
}

#[test]
fn the_sarif_passes_its_schema() {
    let Some(schema) = std::env::var_os("ALLOC_FLAME_SARIF_SCHEMA") else {
        skip("needs ALLOC_FLAME_SARIF_SCHEMA to name the schema of SARIF 2.1.0");
        return;
    };
    if !has_program("check-jsonschema") {
        return;
    }
    let (scratch, workspace) = profiled();
    let ran = scratch.command(&["advise", "--format=sarif"]).current_dir(workspace).run().exits(0);
    let check = |text: &str| {
        // One of the schema's own patterns is no valid regular expression in JavaScript's Unicode mode.
        let flags = ["-", "--regex-variant=nonunicode", "--schemafile"];
        Command::new("check-jsonschema").args(flags).arg(&schema).run_with_input(text)
    };
    check(&ran.stdout).exits(0);
    check(&ran.stdout.replace("\"note\"", "\"remark\"")).exits(1);
    let place = &ran.json()["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "crate/src/the%20%C3%A9.rs");
    assert_eq!(place["region"]["startLine"], 5);
}

/// Reads one message of the language server protocol.
fn read_message(reader: &mut impl BufRead) -> Option<Value> {
    let headers = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = headers.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last()?;
    serde_json::from_reader(reader.take(length)).ok()
}

#[test]
#[ignore = "slow"]
fn rust_analyzer_marks_the_line() {
    let program = std::env::var_os("ALLOC_FLAME_RUST_ANALYZER").unwrap_or_else(|| "rust-analyzer".into());
    if !Command::new(&program).arg("--version").output().is_ok_and(|it| it.status.success()) {
        skip("needs rust-analyzer");
        return;
    }
    let (_scratch, workspace) = profiled();
    let mut server = Command::new(program);
    server.current_dir(&workspace).env_remove("CARGO_TARGET_DIR").stderr(Stdio::null());
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    let (sender, messages) = mpsc::channel();
    std::thread::spawn(move || {
        std::iter::from_fn(|| read_message(&mut output)).try_for_each(|it| sender.send(it))
    });
    let mut send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        write!(input, "Content-Length: {}\r\n\r\n{message}", message.to_string().len()).unwrap();
    };

    // The first setting is the one that the manual gives. The others only save time.
    let options = json!({
        "check": {"overrideCommand": [BINARY, "advise", "--format", "rustc"]},
        "cargo": {"sysroot": null, "buildScripts": {"enable": false}},
        "procMacro": {"enable": false},
    });
    let root = format!("file://{}", workspace.display()).replace(' ', "%20");
    let parameters = json!({"rootUri": root, "capabilities": {}, "initializationOptions": options});
    send(json!({"id": 1, "method": "initialize", "params": parameters}));
    send(json!({"method": "initialized", "params": {}}));
    let is_ours =
        |diagnostic: &&Value| diagnostic["source"] == "alloc_flame" && diagnostic["code"] == "reserve";
    let found =
        std::iter::from_fn(|| messages.recv_timeout(Duration::from_secs(120)).ok()).find_map(|message| {
            let published = &message["params"];
            Some((
                published["uri"].clone(),
                published["diagnostics"].as_array()?.iter().find(is_ours)?.clone(),
            ))
        });
    server.kill().and_then(|()| server.wait()).unwrap();

    let (uri, diagnostic) = found.expect("rust-analyzer published no advice");
    assert_eq!(uri, format!("{root}/src/the%20%C3%A9.rs"));
    // The protocol counts lines and columns from 0.
    assert_eq!(diagnostic["range"]["start"], json!({"line": 4, "character": 8}));
    assert!(diagnostic["message"].as_str().unwrap().contains("the fix saves"), "{diagnostic}");
}
