//! The runtime on which requests to remote stores travel.
//!
//! A pooled connection lives on the runtime that opened it, and clients outlive their callers' runtimes.

use std::sync::{LazyLock, mpsc};

use thalweg_common::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

const MAX_THREADS: usize = 4;

pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        Builder::new_multi_thread().worker_threads(threads).thread_name("storage").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|cause| Error::io("start the threads for storage", cause))
}

/// Starts requests in the background, for a caller that is not async.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<Pending<T>> {
    let (sender, outcome) = mpsc::channel();
    let task = runtime()?.spawn(async move { drop(sender.send(work.await)) });
    Ok(Pending { outcome, task: task.abort_handle() })
}

/// Work that [`spawn`] started. Dropping it cancels the work.
pub struct Pending<T> {
    outcome: mpsc::Receiver<Result<T>>,
    task: AbortHandle,
}

impl<T> Pending<T> {
    /// Blocks this thread until the work is done.
    pub fn wait(self) -> Result<T> {
        self.outcome.recv().map_err(|_| Error::internal("a request to a store panicked"))?
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
