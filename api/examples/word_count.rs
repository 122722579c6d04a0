//! Counts words, and prints each one's count so far.

use thalweg_api::{Context, Process, Result, ValueState};

struct Count {
    seen: ValueState<u64>,
}

impl Process<String, String> for Count {
    type Output = String;

    fn on_record(&mut self, word: String, context: &mut Context<String, String>) -> Result<()> {
        let count = self.seen.get(context)?.unwrap_or(0) + 1;
        self.seen.set(context, &count)?;
        context.emit(format!("{word} {count}"))
    }
}

fn main() -> std::process::ExitCode {
    thalweg_api::main("word_count", |flow| {
        flow.items("lines", ["to be or not".to_owned(), "to be".to_owned()])?
            .flat_map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>())
            .key_by(String::clone)
            .process("count", |declare| Count { seen: declare.value("seen") })
            .print("counts");
        Ok(())
    })
}
