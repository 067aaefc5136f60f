use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The cause may pass by itself: wait and try again.
    Retry,
    /// Going on would lose or spoil data, or needs a person: stop the pipeline.
    Stop,
    /// The configuration or the command line is wrong.
    Config,
}

/// A failure: its object and cause, and the remedy where there is one.
/// It never holds a secret or a row's values.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    remedy: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), remedy: None }
    }

    pub fn retry(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Retry, cause)
    }

    pub fn stop(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Stop, cause)
    }

    pub fn config(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, cause)
    }

    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Puts the name of the failed object in front of the cause.
    #[must_use]
    pub fn about(mut self, object: impl fmt::Display) -> Self {
        self.cause = format!("{object}: {}", self.cause);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_with_remedy(&self.cause, self.remedy(), f)
    }
}

pub(crate) fn write_with_remedy(
    cause: &str,
    remedy: Option<&str>,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let full_stop = if cause.ends_with(['?', '.']) { "" } else { "." };
    f.write_str(cause)?;
    remedy.iter().try_for_each(|remedy| write!(f, "{full_stop} Fix: {remedy}"))
}

impl std::error::Error for Error {}
