//! Finds the connected components of a graph with a loop: each vertex tells its neighbours the least that it knows of.
//!
//! `cargo run --release --example connected_components -- EDGES.csv [-p N]` reads `a,b` lines of integers, and at the
//! end prints `vertex,component` for each vertex. A component is named by its least vertex.

use std::ops::ControlFlow;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use thalweg_api::{Context, MapState, Process, Result, Timer, ValueState};

/// What a vertex is told.
#[derive(Serialize, Deserialize)]
enum News {
    Neighbour(i64),
    Label(i64),
}

#[derive(Serialize, Deserialize)]
enum Step {
    Tell(i64, News),
    Done(i64, i64),
}

struct Vertex {
    label: ValueState<i64>,
    neighbours: MapState<i64, ()>,
}

impl Process<i64, (i64, News)> for Vertex {
    type Output = Step;

    fn on_record(&mut self, (vertex, news): (i64, News), context: &mut Context<i64, Step>) -> Result<()> {
        let label = self.label.get(context)?.unwrap_or(vertex);
        let (News::Neighbour(heard_of) | News::Label(heard_of)) = news;
        if heard_of < label {
            self.label.set(context, &heard_of)?;
            self.neighbours.visit(context, |context, neighbour, ()| {
                if heard_of < neighbour {
                    context.emit(Step::Tell(neighbour, News::Label(heard_of)))?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        if let News::Neighbour(neighbour) = news {
            context.set_timer(Timer::End);
            self.neighbours.insert(context, &neighbour, &())?;
            if label < vertex.min(neighbour) {
                context.emit(Step::Tell(neighbour, News::Label(label)))?;
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, context: &mut Context<i64, Step>) -> Result<()> {
        let vertex = *context.key();
        let label = self.label.get(context)?.unwrap_or(vertex);
        context.emit(Step::Done(vertex, label))
    }
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let Some(path) = arguments.next().filter(|path| !path.starts_with('-')) else {
        eprintln!("usage: connected_components EDGES.csv [COMMAND] [FLAGS]");
        return ExitCode::from(2);
    };
    thalweg_api::main_with("connected_components", arguments, |flow| {
        let edges = flow.query::<(i64, i64)>(&format!(
            "CREATE TABLE edges (a BIGINT NOT NULL, b BIGINT NOT NULL)
             WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{}');
             SELECT a, b FROM edges",
            path.replace('\'', "''")
        ))?;
        edges
            .flat_map(|(a, b)| [(a, News::Neighbour(b)), (b, News::Neighbour(a))])
            .iterate("news", |news| {
                let (again, done) = news
                    .key_by(|(vertex, _)| *vertex)
                    .process("vertices", |declare| Vertex {
                        label: declare.value("label"),
                        neighbours: declare.map("neighbours"),
                    })
                    .tee();
                (
                    again.flat_map(|step| if let Step::Tell(to, news) = step { Some((to, news)) } else { None }),
                    done.flat_map(
                        |step| if let Step::Done(vertex, label) = step { Some((vertex, label)) } else { None },
                    ),
                )
            })
            .map(|(vertex, component)| format!("{vertex},{component}"))
            .print("components");
        Ok(())
    })
}
