//! Builds the shim from `probe-alloc`'s source, for the binary to embed: as a library to preload, as an
//! object file to link into static executables, and as a library to put into a running process.
//!
//! It is a bare `rustc` call: a build-dependency would be unoptimised, and a nested cargo project
//! would not survive `cargo package`.

#[path = "build/object_file.rs"]
mod object_file;

use std::env::var;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(var("DEP_PROBE_ALLOC_ROOT")?);
    let generated = PathBuf::from(var("DEP_PROBE_ALLOC_GENERATED")?);
    if !generated.join("probes.rs").exists() {
        return Err("alloc-flame builds on Linux and for Linux, on x86-64 and AArch64".into());
    }
    for source in ["shim", "src/recorder"] {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }

    let out = PathBuf::from(var("OUT_DIR")?);
    let mut builds = vec![&["--emit=link=shim.so,obj=shim.o"][..]];
    if var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        // With another name, its intermediate files differ from those of the first.
        builds.push(&["--emit=link=attached.so", "--cfg=attached", "-Cextra-filename=-attached"]);
    }
    let mut compilers = Vec::new();
    for arguments in builds {
        let mut rustc = Command::new(var("RUSTC")?);
        rustc.env("OUT_DIR", &generated).current_dir(&out).arg(root.join("shim/lib.rs")).args(arguments);
        rustc.args([
            "--crate-name=alloc_flame_shim",
            "--crate-type=cdylib",
            "--edition=2024",
            "--cfg=traced",
        ]);
        rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cforce-unwind-tables"]);
        rustc.args(["-Cstrip=debuginfo", "-Clink-arg=-Wl,--build-id", "--cap-lints=allow"]);
        rustc
            .args(["--target", &var("TARGET")?])
            .args(var("RUSTC_LINKER").map(|it| format!("-Clinker={it}")));
        compilers.push(rustc.spawn()?);
    }
    for mut compiler in compilers {
        if !compiler.wait()?.success() {
            return Err("cannot compile the shim".into());
        }
    }
    let linkable = object_file::for_wrapping(&std::fs::read(out.join("shim.o"))?);
    let (object, wrapped) = linkable.ok_or("cannot read the shim's object file")?;
    std::fs::write(out.join("recorder.o"), object)?;
    println!("cargo::rustc-env=WRAPPED_FUNCTIONS={}", wrapped.join(" "));
    Ok(())
}
