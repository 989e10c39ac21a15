fn main() -> std::process::ExitCode {
    alloc_flame::main()
}
