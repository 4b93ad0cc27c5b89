fn main() -> std::process::ExitCode {
    walfeed::cli::main()
}
