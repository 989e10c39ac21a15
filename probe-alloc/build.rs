//! Generates the probes where they can exist, and tells the collector where the shim's source is.

use std::env::var;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=probes.d");
    println!("cargo::rustc-check-cfg=cfg(traced, attached)");
    println!("cargo::metadata=root={}", var("CARGO_MANIFEST_DIR")?);
    println!("cargo::metadata=generated={}", var("OUT_DIR")?);

    // usdt writes the probes of the system that it runs on.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    if var("CARGO_CFG_TARGET_OS")? == "linux"
        && var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64"
        && var("CARGO_CFG_TARGET_ENDIAN")? == "little"
        && var("CARGO_CFG_MIRI").is_err()
        && let Some(target) = argument_registers(&var("CARGO_CFG_TARGET_ARCH")?)
        && let Some(host) = argument_registers(std::env::consts::ARCH)
    {
        usdt::Builder::new("probes.d").build()?;
        // The rest of its assembly is the same on both processors.
        let path = std::path::Path::new(&var("OUT_DIR")?).join("probes.rs");
        let mut code = std::fs::read_to_string(&path)?;
        for (host, target) in host.into_iter().zip(target) {
            let operand = |register: &str| format!("\"{}\"", register.trim_start_matches('%'));
            code = code
                .replace(&format!("8@{host}"), &format!("8@{target}"))
                .replace(&operand(host), &operand(target));
        }
        std::fs::write(path, code)?;
        println!("cargo::rustc-cfg=traced");
    }
    Ok(())
}

/// The registers of a probe's arguments, as its note names them.
#[allow(dead_code, reason = "other systems build no probes")]
fn argument_registers(architecture: &str) -> Option<[&'static str; 6]> {
    match architecture {
        "x86_64" => Some(["%rdi", "%rsi", "%rdx", "%rcx", "%r8", "%r9"]),
        "aarch64" => Some(["x0", "x1", "x2", "x3", "x4", "x5"]),
        _ => None,
    }
}
