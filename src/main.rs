fn main() -> std::process::ExitCode {
    logwake::command_line()
}
