//! A task's thread, from its start to its cancellation. A panic in it fails its job and no other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use thalweg_common::{Error, Result};
use thalweg_connectors::secret;
use thalweg_plan::Layout;
use thalweg_proto::TaskReport;

use super::status::TaskStatus;
use super::{Start, Task, TaskContext};
use crate::attempt::{Attempt, TaskId};
use crate::exchange::Mailbox;
use crate::{huge_pages, job_log};

/// Expressions are evaluated by recursion.
const STACK_BYTES: usize = 16 << 20;

pub struct TaskHandle {
    pub mailbox: Arc<Mailbox>,
    status: Arc<TaskStatus>,
    thread: Option<JoinHandle<()>>,
    started: Instant,
}

impl TaskHandle {
    pub fn spawn(attempt: Arc<Attempt>, id: TaskId, mailbox: Arc<Mailbox>, layout: Arc<Layout>, start: Start) -> Self {
        huge_pages::resume();
        let status = Arc::new(TaskStatus::new(attempt.worker.clone(), id));
        let context = TaskContext { attempt, id, mailbox: mailbox.clone(), status: status.clone() };
        let thread = thread::Builder::new()
            .name(format!("task-{}-{}", id.chain, id.slot))
            .stack_size(STACK_BYTES)
            .spawn(move || live(&context, layout, start))
            .inspect_err(|error| status.fail(Error::io("start a task's thread", error)));
        Self { mailbox, status, thread: thread.ok(), started: Instant::now() }
    }

    pub fn report(&self) -> TaskReport {
        let ([idle_us, backpressured_us], age_us) =
            (self.mailbox.waited_us(), self.started.elapsed().as_micros() as u64);
        TaskReport { age_us, waited_us: idle_us + backpressured_us, backpressured_us, ..self.status.report() }
    }

    pub fn join(self) {
        // Panics are caught and reported inside the thread.
        self.thread.map(JoinHandle::join);
    }
}

fn live(context: &TaskContext, layout: Arc<Layout>, start: Start) {
    let _span = tracing::warn_span!("task", job = context.attempt.name).entered();
    job_log::attribute_thread_to(&context.attempt);
    let Some(mut task) = guarded(context, || Task::build(context.clone(), layout, start.first_slot())) else { return };
    if guarded(context, || task.run(start)).is_some() {
        return;
    }
    let farewell = context.mailbox.wait_for_cancel();
    if let Err(error) = caught(context, || task.wind_up(farewell)) {
        tracing::warn!(%error, "a task that ended could not settle its output");
    }
}

/// Runs `body`. A panic becomes an error, and an error loses any secret that a library put into it.
fn caught<T>(context: &TaskContext, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(Error::internal(text.unwrap_or("a task panicked")))
    });
    outcome.map_err(|error| secret::hide_in(context.attempt.plan.tables(), &error))
}

/// Runs `body`, and reports its error or panic unless the task was cancelled.
fn guarded<T>(context: &TaskContext, body: impl FnOnce() -> Result<T>) -> Option<T> {
    let outcome = caught(context, body);
    if let (Err(error), Ok(())) = (&outcome, context.mailbox.check_cancelled()) {
        tracing::warn!(chain = %context.id.chain, slot = %context.id.slot, %error, "task failed");
        context.status.fail(error.clone());
    }
    outcome.ok()
}
