//! Generates the probes where they can exist, and tells the collector where the shim's source is.

use std::env::var;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=probes.d");
    println!("cargo::rustc-check-cfg=cfg(traced)");
    println!("cargo::metadata=root={}", var("CARGO_MANIFEST_DIR")?);
    println!("cargo::metadata=generated={}", var("OUT_DIR")?);

    // usdt writes its assembly for the machine it runs on, so a cross build gets no probes.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    if var("CARGO_CFG_TARGET_OS")? == "linux"
        && var("CARGO_CFG_TARGET_ARCH")? == std::env::consts::ARCH
        && var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64"
        && var("CARGO_CFG_MIRI").is_err()
    {
        usdt::Builder::new("probes.d").build()?;
        println!("cargo::rustc-cfg=traced");
    }
    Ok(())
}
