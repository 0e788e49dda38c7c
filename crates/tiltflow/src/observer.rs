//! How a long job talks to its caller.

/// Where a job stands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Status {
    /// The share that is done, if the end is known.
    pub done: Option<f64>,
    /// Training steps taken, or pieces of work finished.
    pub count: u64,
    /// The recent training loss.
    pub loss: Option<f32>,
}

/// Receives notes and progress, and may stop the job. Each method does nothing by default.
pub trait Observer: Sync {
    /// Something that the user should know, such as a column left out.
    fn note(&self, _text: &str) {}

    /// Called a few times a second.
    fn status(&self, _status: Status) {}

    /// If true, the job ends with [`Error::Interrupted`](crate::Error::Interrupted).
    fn should_stop(&self) -> bool {
        false
    }
}

/// An observer that ignores everything.
#[derive(Clone, Copy, Debug)]
pub struct Silent;

impl Observer for Silent {}

/// Passes on only the wish to stop.
pub(crate) struct Quiet<'a>(pub &'a dyn Observer);

impl Observer for Quiet<'_> {
    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }
}
