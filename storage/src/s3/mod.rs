//! S3 and stores like it: one client for each bucket, which checkpoints and connectors share.

mod environment;
mod failure;
mod location;
mod transport;

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::aws::AmazonS3;
use parking_lot::Mutex;
use thalweg_common::Result;

pub(crate) use failure::{explain, is_unreachable};
pub use location::Location;

pub use crate::background::{Pending, spawn};

/// The client of a bucket, as this process's `AWS_*` variables configure it. It makes no request.
///
/// Its `Debug` output and its errors can hold secrets. Report the latter with [`crate::failure`].
pub fn client(location: &Location) -> Result<Arc<AmazonS3>> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<AmazonS3>>> = Mutex::new(BTreeMap::new());
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(location.bucket()) {
        return Ok(client.clone());
    }
    let client = environment::connect(location.bucket(), &environment::variables());
    let client = Arc::new(client.map_err(|error| error.at(format_args!("cannot use {location}")))?);
    clients.insert(location.bucket().to_owned(), client.clone());
    Ok(client)
}
