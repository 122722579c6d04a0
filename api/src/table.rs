//! Thalweg's connectors in a dataflow: the rows of a query as records, and records as the rows of a table.
//!
//! Both pass through JSON, in which every SQL type has a documented form that serde can read.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::TimestampMillisecondType;
use serde::de::value::Error as ProbeError;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, Serialize};
use thalweg_common::suggest::did_you_mean;
use thalweg_connectors::{JsonRows, json_cells};
use thalweg_operators::Output;
use thalweg_plan::{ChangelogMode, Distribution, Edge, OperatorKind, Schema, SinkSpec, state_id};
use thalweg_sql::CompileOptions;
use thalweg_sql::dataflow::{Query, Target};

use crate::error::{EngineError, EngineResult};
use crate::graph::Graph;
use crate::stateless::{Batcher, Steps};
use crate::{Dataflow, Result, Stream};

type Compile<T> = fn(&str, &CompileOptions) -> EngineResult<(T, Vec<String>)>;

/// Compiles a script under the settings so far, and keeps what it sets.
fn compile<T>(graph: &mut Graph, method: &str, script: &str, compile: Compile<T>) -> EngineResult<T> {
    let working_dir = std::env::current_dir().map_err(|error| EngineError::io("find the working directory", &error))?;
    let mut options = CompileOptions {
        file_name: format!("the script of {method}()"),
        working_dir: Some(working_dir),
        functions: thalweg_expr::custom::offered(),
        ..CompileOptions::default()
    };
    options.defaults.set_all(&graph.settings, &mut Vec::new())?;
    let (compiled, warnings) = compile(script, &options)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    graph.settings.extend(thalweg_sql::settings_of(script)?.to_map());
    Ok(compiled)
}

impl Dataflow {
    /// The rows of a Flink SQL script that defines tables and ends with a `SELECT` that never updates.
    ///
    /// A row becomes a struct by the names of its columns, a tuple by their order, or its one value. If a column that
    /// is selected is event time, the records have that time, and the stream has the watermark.
    pub fn query<T: DeserializeOwned + 'static>(&self, script: &str) -> Result<Stream<T>> {
        let mut graph = self.graph.borrow_mut();
        let Query { plan, event_time } = compile(&mut graph, "query", script, thalweg_sql::dataflow::query)?;
        let schema = plan.collector().map(|collector| collector.schema.clone()).unwrap_or_default();
        let form = Form::of::<T>();
        form.check(&schema).map_err(|why| format!("the query's rows are no {}: {why}", std::any::type_name::<T>()))?;
        let last = graph.import(plan).ok_or("the query has no operator")?;
        // The last operator may know its columns by other names than the SELECT gives them.
        graph.nodes[last.0 as usize].schema = schema;
        Ok(Stream::of_rows(self.graph.clone(), last, reading(form, event_time)))
    }
}

/// The JSON that a type is read from.
#[derive(Clone, Copy)]
enum Form {
    /// With these fields, if they are known.
    Object(&'static [&'static str]),
    Array(usize),
    /// The one column, or an object if there are more.
    Any,
}

impl Form {
    fn of<T: DeserializeOwned>() -> Self {
        let asked_for = Cell::new(Self::Any);
        drop(T::deserialize(Probe(&asked_for)));
        asked_for.get()
    }

    fn check(self, schema: &Schema) -> Result<(), String> {
        let names = || schema.fields.iter().map(|field| field.name.as_str());
        match self {
            Self::Array(length) if length != schema.fields.len() => {
                Err(format!("they have {} columns, and it has {length} parts", schema.fields.len()))
            }
            Self::Object(fields) => match fields.iter().find(|field| names().all(|name| name != **field)) {
                Some(field) => Err(format!("they have no column '{field}'{}", did_you_mean(field, names()))),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }
}

/// Notes what a type asks to be read from, and gives it nothing.
struct Probe<'a>(&'a Cell<Form>);

impl Probe<'_> {
    fn note<T>(self, form: Form) -> Result<T, ProbeError> {
        self.0.set(form);
        Err(ProbeError::custom("a probe has no value"))
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = ProbeError;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, ProbeError> {
        self.note(Form::Any)
    }

    fn deserialize_map<V: Visitor<'de>>(self, _: V) -> Result<V::Value, ProbeError> {
        self.note(Form::Object(&[]))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, ProbeError> {
        self.note(Form::Object(fields))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, _: V) -> Result<V::Value, ProbeError> {
        self.note(Form::Array(length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, _: V) -> Result<V::Value, ProbeError> {
        self.note(Form::Array(length))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq enum identifier ignored_any
    }
}

fn reading<T: DeserializeOwned>(form: Form, event_time: Option<usize>) -> Steps<T> {
    Arc::new(move |input, batch, emit| {
        let names: Vec<_> = input.schema.fields.iter().map(|field| serde_json::json!(field.name).to_string()).collect();
        let times =
            event_time.and_then(|column| batch.columns.get(column)?.as_primitive_opt::<TimestampMillisecondType>());
        let mut times = times.into_iter().flatten();
        for cells in json_cells(batch, &input.schema, input.zone)? {
            let text = match form {
                Form::Array(_) => format!("[{}]", cells.join(",")),
                Form::Any if cells.len() == 1 => cells.concat(),
                Form::Object(_) | Form::Any => {
                    let members = names.iter().zip(&cells).map(|(name, cell)| [name, ":", cell].concat());
                    format!("{{{}}}", Vec::from_iter(members).join(","))
                }
            };
            let misfit = |error| format!("the row {text:.200} is no {}: {error}", std::any::type_name::<T>());
            emit(serde_json::from_str(&text).map_err(misfit)?, times.next().flatten())?;
        }
        Ok(())
    })
}

impl<T: Serialize + 'static> Stream<T> {
    /// Writes the records to the table that a Flink SQL script ends with, under its connector's guarantees.
    ///
    /// A record is a struct or a map with a field for each column. `sink.parallelism` fixes the sink's parallelism.
    pub fn insert_into(self, script: &str) -> Result<()> {
        let Target { table, traits } =
            compile(&mut self.graph.borrow_mut(), "insert_into", script, thalweg_sql::dataflow::target)?;
        let schema: Schema = table.readable().cloned().collect();
        JsonRows::new(&schema).map_err(|error| error.at(format_args!("table '{}'", table.name)))?;
        let batcher = |schema: &Schema| Ok(Rows { rows: JsonRows::new(schema)?, text: Vec::new() });
        let from = self.merge(self.seal(Some("ToRow"), &schema, batcher));
        let by_key = (traits.accepts == ChangelogMode::Upsert).then(|| Distribution::Hash(table.primary_key.clone()));

        let mut graph = self.graph.borrow_mut();
        let edge = by_key.map_or_else(|| graph.edge_after(from), |distribution| Edge { from, distribution });
        let (name, state_id) =
            (format!("Sink({})", table.name), graph.unused(&state_id(&format!("sink {}", table.name))));
        let kind = OperatorKind::Sink(SinkSpec { table, commits_nothing: !traits.commits });
        let id = graph.add(name, None, kind, vec![edge], schema);
        graph.nodes[id.0 as usize].state_id = state_id;
        traits.parallelism.inspect(|&parallelism| graph.fix(id, parallelism));
        Ok(())
    }
}

struct Rows {
    rows: JsonRows,
    text: Vec<u8>,
}

impl<T: Serialize> Batcher<T> for Rows {
    fn push(&mut self, record: T, _: Option<i64>, output: &mut dyn Output) -> EngineResult<()> {
        self.text.clear();
        let written =
            serde_json::to_writer(&mut self.text, &record).map_err(|error| EngineError::user(error.to_string()));
        let is_full = written.and_then(|()| self.rows.push(&self.text)).map_err(|error| {
            error.at(format_args!("the record {:.200} is no row of the table", String::from_utf8_lossy(&self.text)))
        })?;
        if is_full { Batcher::<T>::flush(self, output) } else { Ok(()) }
    }

    fn flush(&mut self, output: &mut dyn Output) -> EngineResult<()> {
        output.push(self.rows.finish()?)
    }
}
