//! What LLVM and GCC add to a function's name.

/// This precedes a number that differs from build to build.
pub const LLVM_UNIQUE: &str = ".llvm.";
/// These mark a specialized copy of a function, or a part that was split off from it.
pub const COPIES: [&str; 5] = [LLVM_UNIQUE, ".cold", ".isra.", ".constprop.", ".part."];
