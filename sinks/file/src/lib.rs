//! Sinks that write one line of JSON for each message: a file, and standard output.

mod file;
mod lines;
mod stdout;
mod sync;

pub use file::FileSink;
pub use lines::Lines;
pub use stdout::StdoutSink;
