//! Messages as gRPC frames.

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use thalweg_common::{CheckpointId, Error, LayoutVersion, Result};
use thalweg_plan::{ChangeBatch, RowKind};
use thalweg_proto::frame::Kind;
use thalweg_proto::{self as proto, Rows};

use super::{Barrier, Message};
use crate::task::Watermark;

/// Leaves room in the largest message for what frames the rows.
const MAX_BATCH_BYTES: usize = 2000 << 20;
const _: () = assert!(MAX_BATCH_BYTES < proto::MAX_MESSAGE_BYTES);

/// Refuses rows that no message can carry. The receiver would only drop the link, at each recovery again.
pub fn check_batch_bytes(bytes: usize) -> Result<()> {
    if bytes > MAX_BATCH_BYTES {
        let (size, limit) = (bytes >> 20, MAX_BATCH_BYTES >> 20);
        return Err(Error::user(format!(
            "a batch of rows has {size} MiB, over the limit of {limit} MiB between processes; make the rows smaller"
        )));
    }
    Ok(())
}

pub fn encode(message: Message) -> Result<Kind> {
    Ok(match message {
        Message::Rows(batch) => Kind::Rows(encode_rows(&batch)?),
        Message::Watermark(Watermark { time_ms, idle }) => Kind::Watermark(proto::Watermark { time_ms, idle }),
        Message::Barrier(Barrier { id, cut_to, is_savepoint }) => {
            Kind::Barrier(proto::Barrier { id: id.0, cut_to_layout: cut_to.map(|version| version.0), is_savepoint })
        }
        Message::GiveUp(barrier) => Kind::GivenUpBarrier(barrier.0),
        Message::Census(Watermark { time_ms, idle }) => Kind::Census(proto::Watermark { time_ms, idle }),
        Message::Handover(handover) => Kind::Handover(handover),
    })
}

pub fn decode(frame: Option<Kind>) -> Result<Message> {
    Ok(match frame {
        Some(Kind::Rows(rows)) => Message::Rows(decode_rows(rows)?),
        Some(Kind::Watermark(proto::Watermark { time_ms, idle })) => Message::Watermark(Watermark { time_ms, idle }),
        Some(Kind::Barrier(proto::Barrier { id, cut_to_layout, is_savepoint })) => {
            Message::Barrier(Barrier { id: CheckpointId(id), cut_to: cut_to_layout.map(LayoutVersion), is_savepoint })
        }
        Some(Kind::GivenUpBarrier(barrier)) => Message::GiveUp(CheckpointId(barrier)),
        Some(Kind::Census(proto::Watermark { time_ms, idle })) => Message::Census(Watermark { time_ms, idle }),
        Some(Kind::Handover(handover)) => Message::Handover(handover),
        Some(Kind::Open(_)) | None => return Err(Error::internal("a link carried an unknown frame")),
    })
}

/// A batch as a link between TaskManagers carries it.
pub fn encode_rows(batch: &ChangeBatch) -> Result<Rows> {
    if batch.memory_bytes() > MAX_BATCH_BYTES {
        // A slice keeps more alive than it sends.
        let sizes = batch.columns.iter().map(|column| column.to_data().get_slice_memory_size());
        check_batch_bytes(sizes.sum::<Result<_, _>>().map_err(Error::internal)?)?;
    }
    let kinds: Vec<u8> = batch.kinds.iter().flatten().map(|&kind| kind as u8).collect();
    let arrow_ipc = encode_columns(batch).map_err(Error::internal)?.into();
    Ok(Rows { count: batch.rows as u64, arrow_ipc, kinds: kinds.into() })
}

fn encode_columns(batch: &ChangeBatch) -> Result<Vec<u8>, ArrowError> {
    let mut arrow_ipc = Vec::new();
    if !batch.columns.is_empty() {
        let columns = RecordBatch::try_from_iter(batch.columns.iter().map(|column| ("", column.clone())))?;
        let mut writer = StreamWriter::try_new(&mut arrow_ipc, columns.schema_ref())?;
        writer.write(&columns)?;
        writer.finish()?;
    }
    Ok(arrow_ipc)
}

/// The inverse of [`encode_rows`].
pub fn decode_rows(rows: Rows) -> Result<ChangeBatch> {
    // A copy of its own is aligned, and keeps no connection's buffer alive.
    let mut bytes = Buffer::from(&rows.arrow_ipc[..]);
    let decoded = StreamDecoder::new().decode(&mut bytes).map_err(Error::internal)?;
    let columns = decoded.map(|batch| batch.columns().to_vec()).unwrap_or_default();
    let kinds: Vec<_> = rows.kinds.iter().map_while(|&byte| RowKind::from_byte(byte)).collect();
    let count = rows.count as usize;
    if columns.iter().any(|column| column.len() != count) || (!rows.kinds.is_empty() && kinds.len() != count) {
        return Err(Error::internal("a link carried a batch whose parts differ in length"));
    }
    Ok(ChangeBatch { columns, rows: count, kinds: (!kinds.is_empty()).then_some(kinds) })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Decimal128Array, NullArray, StringArray};

    use super::*;

    #[test]
    fn batches_of_every_shape_arrive_unchanged() {
        let text: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("ccc")]));
        let decimals: ArrayRef = Arc::new(Decimal128Array::from(vec![1, -2, 3]));
        let kinds = Some(vec![RowKind::Insert, RowKind::UpdateBefore, RowKind::Delete]);
        let full = ChangeBatch { columns: vec![text, decimals], rows: 3, kinds };
        let only_nulls = ChangeBatch::inserts(vec![Arc::new(NullArray::new(2))], 2);
        for batch in [full.slice(1, 2), full, only_nulls, ChangeBatch::inserts(Vec::new(), 7)] {
            let arrived = decode_rows(encode_rows(&batch).unwrap()).unwrap();
            assert_eq!((arrived.columns, arrived.rows, arrived.kinds), (batch.columns, batch.rows, batch.kinds));
        }
    }
}
