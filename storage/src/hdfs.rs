//! HDFS: one client for each name node or name service, as `HADOOP_CONF_DIR` configures it.

use std::collections::BTreeMap;
use std::sync::Arc;

use hdfs_native_object_store::{HdfsObjectStore, HdfsObjectStoreBuilder};
use parking_lot::Mutex;
use thalweg_common::{Error, Result};
use url::Url;

use crate::background::runtime;

/// It makes no request. A URL with no host means `fs.defaultFS`.
pub(crate) fn client(url: &Url) -> Result<Arc<HdfsObjectStore>> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<HdfsObjectStore>>> = Mutex::new(BTreeMap::new());
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(url.authority()) {
        return Ok(client.clone());
    }
    let mut builder = HdfsObjectStoreBuilder::new().with_io_runtime(runtime()?.handle().clone());
    if !url.authority().is_empty() {
        builder = builder.with_url(format!("hdfs://{}", url.authority()));
    }
    let client = builder.build().map_err(|error| {
        Error::user(format!("cannot use {url}: {error}; give the name node's port, or set HADOOP_CONF_DIR"))
    })?;
    Ok(clients.entry(url.authority().to_owned()).or_insert(Arc::new(client)).clone())
}
