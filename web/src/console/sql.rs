//! The SQL tab, the editor, and the difference between two scripts.

use askama::Template;
use axum::extract::{Query, State};
use axum::{Extension, Form};
use serde::Deserialize;
use similar::{ChangeTag, TextDiff};
use thalweg_proto::{Draft, SaveDraftRequest};

use super::actions::Action;
use super::deployment::{Address, Head};
use super::{Frame, Page, Viewer, refused, render, show};
use crate::Front;
use crate::front::ask;

#[derive(Default)]
pub struct Editor {
    pub script: String,
    /// What the compiler says, and the line and column that it means.
    pub fault: Option<(String, u32, u32)>,
}

impl Editor {
    /// Shows an error under the script if it is about a place in it, and otherwise at the top of the page.
    pub fn blame(&mut self, message: &str, frame: &mut Frame) {
        let mut numbers =
            message.strip_prefix("script:").unwrap_or_default().split(':').map(|number| number.parse().ok());
        match numbers.next().flatten().zip(numbers.next().flatten()) {
            Some((line, column)) => {
                self.fault = Some((message.split_once(": ").unwrap_or_default().1.to_owned(), line, column))
            }
            None => frame.error = Some(message.to_owned()),
        }
    }
}

/// The lines around each change, each with its kind.
pub fn difference(head: &Head) -> Vec<(&'static str, String)> {
    let Some(edited) = &head.draft.script else { return Vec::new() };
    let [before, after] = [&head.script, edited].map(|script| show::typed(script.trim_end()) + "\n");
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(&before, &after);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(3) {
        lines.extend((!lines.is_empty()).then(|| ("gap", "⋯".to_owned())));
        for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let (kind, sign) = match change.tag() {
                ChangeTag::Equal => ("same", ' '),
                ChangeTag::Delete => ("removed", '-'),
                ChangeTag::Insert => ("added", '+'),
            };
            lines.push((kind, format!("{sign} {}", change.value().trim_end())));
        }
    }
    lines
}

#[derive(Template)]
#[template(path = "sql.html")]
struct SqlPage {
    frame: Frame,
    head: Head,
    editor: Option<Editor>,
    difference: Vec<(&'static str, String)>,
}

pub async fn page(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
) -> Page {
    let (frame, head) = Head::read(&front, viewer, &address, "/sql").await?;
    let script = head.draft.script.clone().unwrap_or_else(|| head.script.clone());
    let editor = (address.edit && viewer.can_change).then_some(Editor { script, fault: None });
    Ok(render(&SqlPage { difference: difference(&head), frame, head, editor }))
}

#[derive(Deserialize)]
pub struct Typed {
    /// Absent to discard the saved SQL.
    script: Option<String>,
}

pub async fn save(
    State(front): State<Front>,
    Extension(viewer): Extension<Viewer>,
    Query(address): Query<Address>,
    Form(typed): Form<Typed>,
) -> Page {
    let (mut frame, head) = Head::read(&front, viewer, &address, "/sql").await?;
    let script = typed.script.as_deref().map(show::typed).filter(|script| *script != show::typed(&head.script));
    let draft = Some(Draft { script: script.clone(), ..head.draft.clone() });
    let Err(refusal) = ask!(front, save_draft, SaveDraftRequest { name: address.name.clone(), draft }) else {
        return if typed.script.is_some() { Action::Save } else { Action::Discard }.done("/sql", &address.name);
    };
    let mut editor = Editor { script: script.unwrap_or_else(|| head.script.clone()), fault: None };
    editor.blame(refusal.message(), &mut frame);
    refused(&refusal, render(&SqlPage { frame, head, editor: Some(editor), difference: Vec::new() }))
}
