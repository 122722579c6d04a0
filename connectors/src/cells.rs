//! Rows as JSON text, and back.

use std::collections::BTreeMap;

use thalweg_common::{Error, Result, Zone};
use thalweg_plan::{ChangeBatch, Schema};

use crate::formats::json::{NullKeys, ValueWriter};
use crate::formats::{self, DecodeError, MessageDecoder};
use crate::options::Options;
use crate::spelling::{ColumnText, Spelling};

/// Each value of each row as JSON text.
///
/// Numbers keep every decimal digit. NaN, the infinities, bytes (`x'ff00'`) and times are strings,
/// with instants shown in `zone`. Rows and maps are objects.
pub fn json_cells(batch: &ChangeBatch, schema: &Schema, zone: Zone) -> Result<Vec<Vec<String>>> {
    let columns = Spelling::result(zone).columns(batch, schema)?;
    let mut values = ValueWriter::new(false, NullKeys::Literal("null".into()));
    let mut cell = |column: &ColumnText<'_>, row| {
        let mut text = String::new();
        values.write(column, row, &mut text);
        text
    };
    Ok((0..batch.rows).map(|row| columns.iter().map(|column| cell(column, row)).collect()).collect())
}

/// Makes rows of JSON objects, as the `json` format does. An object must have every column.
pub struct JsonRows(MessageDecoder);

impl JsonRows {
    /// For rows with these columns.
    pub fn new(schema: &Schema) -> Result<Self> {
        let options = [("format", "json"), ("json.fail-on-missing-field", "true")];
        let options = BTreeMap::from(options.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let format = formats::for_messages("format", schema, &mut Options::new(&options))?;
        format.decoder(&Vec::from_iter(0..schema.fields.len()), &[]).map(Self)
    }

    /// Adds a row, and tells whether the batch is full.
    pub fn push(&mut self, object: &[u8]) -> Result<bool> {
        match self.0.decode(Some(object), 0) {
            Ok(_) => Ok(self.0.is_full()),
            Err(DecodeError::Bad(row)) => {
                Err(Error::user(Vec::from_iter(row.column.into_iter().chain([row.problem])).join(": ")))
            }
            Err(DecodeError::Failed(error)) => Err(error),
        }
    }

    /// Takes the rows so far.
    pub fn finish(&mut self) -> Result<ChangeBatch> {
        self.0.finish(&mut Vec::new())
    }
}
