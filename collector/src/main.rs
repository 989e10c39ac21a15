/// A large suite's profile and reports are millions of small blocks, on which glibc's allocator spends a sixth of a run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    alloc_flame::main()
}
