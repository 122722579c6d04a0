//! A two-phase sink of lines into the folder `out`. A file is hidden until it is committed.

use std::fs;
use std::io::ErrorKind;

use thalweg_api::{Result, SinkHandle, Stream, TwoPhaseSink, Writer};

pub fn write(lines: Stream<String>) -> SinkHandle {
    lines.sink("out", |writer| {
        fs::create_dir_all("out")?;
        Ok(Files { writer, text: String::new() })
    })
}

struct Files {
    writer: Writer,
    text: String,
}

/// A commit or an abort may be repeated.
fn unless_gone(outcome: std::io::Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error.into()) })
}

impl TwoPhaseSink<String> for Files {
    type Pending = String;

    fn write(&mut self, line: String) -> Result<()> {
        self.text += &(line + "\n");
        Ok(())
    }

    fn prepare(&mut self, barrier: u64) -> Result<Option<String>> {
        if self.text.is_empty() {
            return Ok(None);
        }
        let name = format!("{}-{barrier}", self.writer.name());
        fs::write(format!("out/.{name}"), std::mem::take(&mut self.text))?;
        Ok(Some(name))
    }

    fn commit(&mut self, name: String) -> Result<()> {
        unless_gone(fs::rename(format!("out/.{name}"), format!("out/{name}")))
    }

    fn abort(&mut self, name: String) -> Result<()> {
        unless_gone(fs::remove_file(format!("out/.{name}")))
    }

    fn discard_replaced(&mut self) -> Result<()> {
        for entry in fs::read_dir("out")? {
            let name = entry?.file_name().into_string().unwrap();
            if let Some(name) = name.strip_prefix('.').filter(|name| self.writer.has_replaced(name)) {
                self.abort(name.to_owned())?;
            }
        }
        Ok(())
    }
}
