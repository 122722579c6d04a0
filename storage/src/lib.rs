//! Checkpoint storage: a folder of whole, immutable files behind `object_store`.

mod background;
mod hdfs;
pub mod journal;
pub mod ordered;
pub mod s3;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use thalweg_common::{Error, ErrorKind, Result};

/// A folder in a store. Files are named relative to it, so that it can be moved.
#[derive(Clone)]
pub struct Storage {
    store: Arc<dyn ObjectStore>,
    root: Path,
    url: String,
    fallback: Option<Arc<Storage>>,
}

/// Why a store could not `action` the file at `url`, without secrets. `None` if the file does not exist.
pub fn failure(action: &str, url: &str, cause: &object_store::Error) -> Option<Error> {
    let reason = match cause {
        _ if url.starts_with("s3://") => s3::explain(cause)?,
        object_store::Error::NotFound { .. } => return None,
        cause => Error::retryable(cause.to_string()),
    };
    Some(reason.at(format_args!("cannot {action} {url}")))
}

/// A store's own output can hold credentials.
impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("url", &self.url).field("fallback", &self.fallback).finish_non_exhaustive()
    }
}

enum Place {
    Local(Path),
    S3(s3::Location),
    Hdfs(url::Url, Path),
}

impl Place {
    fn parse(url: &str) -> Result<Self> {
        let in_s3 = s3::Location::parse(url).map_err(|why| Error::user(why).at("cannot store checkpoints there"))?;
        if let Some(location) = in_s3 {
            return Ok(Self::S3(location));
        }
        let refused = |why: &str| Error::user(format!("cannot store checkpoints at '{url}': {why}"));
        let path = match url::Url::parse(url) {
            Ok(parsed) if parsed.scheme() == "file" => {
                parsed.to_file_path().map_err(|()| refused("a file URL has three slashes, as in file:///data"))?
            }
            Ok(parsed) if parsed.scheme() == "hdfs" => {
                if parsed.authority().contains('@') || parsed.query().or(parsed.fragment()).is_some() {
                    return Err(Error::user("an HDFS URL has only a host and a path, as in hdfs://namenode:8020/data"));
                }
                let root = Path::from_url_path(parsed.path()).map_err(|error| refused(&error.to_string()))?;
                return Ok(Self::Hdfs(parsed, root));
            }
            Ok(parsed) => {
                let scheme = parsed.scheme();
                return Err(refused(&format!("the scheme '{scheme}' is not supported; use file://, s3:// or hdfs://")));
            }
            Err(_) if url.starts_with('/') => url.into(),
            Err(_) => return Err(refused("give an absolute path or a URL such as file:///data")),
        };
        Path::from_absolute_path(path).map(Self::Local).map_err(|error| refused(&error.to_string()))
    }
}

/// One spelling for all the ways to write a folder: an absolute path, or an `s3://` or `hdfs://` URL.
pub fn plain_form(url: &str) -> Result<String> {
    Ok(match Place::parse(url)? {
        Place::Local(root) => format!("/{root}"),
        Place::S3(location) => location.to_string(),
        Place::Hdfs(url, root) => format!("hdfs://{}/{root}", url.host_str().map_or("(default)", |_| url.authority())),
    })
}

impl Storage {
    /// Opens the folder at an `s3://`, `hdfs://` or `file://` URL or an absolute path. It is cheap, and makes no request.
    pub fn open(url: &str) -> Result<Self> {
        Ok(match Place::parse(url)? {
            Place::Local(root) => Self::new(Arc::new(LocalFileSystem::new().with_fsync(true)), root, url),
            Place::S3(location) => Self::new(s3::client(&location)?, location.key().clone(), &location.to_string()),
            Place::Hdfs(parsed, root) => Self::new(hdfs::client(&parsed)?, root, url),
        })
    }

    /// The folder `root` of any store. Messages call it `url`.
    pub fn new(store: Arc<dyn ObjectStore>, root: Path, url: &str) -> Self {
        Self { store, root, url: url.trim_end_matches('/').to_owned(), fallback: None }
    }

    /// Reads from `other` the files that are missing here, while they are being copied from there.
    #[must_use]
    pub fn with_fallback(self, other: Option<Self>) -> Self {
        Self { fallback: other.map(Arc::new), ..self }
    }

    /// How messages name a file.
    pub fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.url)
    }

    /// Writes a whole file. It is durable on return, and never visible in part.
    pub async fn put(&self, name: &str, contents: Bytes) -> Result<()> {
        self.store.put(&self.path(name), contents.into()).await.map(drop).map_err(|e| self.error("write", name, e))
    }

    /// Writes a file unless it exists. Returns whether it has these contents now, so that it is safe to repeat.
    async fn create(&self, name: &str, contents: Bytes) -> Result<bool> {
        let created = self.store.put_opts(&self.path(name), contents.clone().into(), PutMode::Create.into()).await;
        let Err(cause) = created else { return Ok(true) };
        self.get_here(name).await.map(|present| present == contents).map_err(|_| self.error("write", name, cause))
    }

    /// Reads a whole file.
    pub async fn get(&self, name: &str) -> Result<Bytes> {
        self.read_anywhere(|storage| storage.get_here(name)).await
    }

    /// Reads exactly this range of a file.
    pub async fn get_range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.read_anywhere(|storage| storage.get_range_here(name, range.clone())).await
    }

    async fn read_anywhere<'a, F: Future<Output = Result<Bytes>>>(
        &'a self,
        read: impl Fn(&'a Self) -> F,
    ) -> Result<Bytes> {
        let is_missing =
            |outcome: &Result<Bytes>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt);
        let here = read(self).await;
        let Some(fallback) = self.fallback.as_deref().filter(|_| is_missing(&here)) else { return here };
        let there = read(fallback).await;
        // The copy may have ended, and its source been deleted, between the two reads.
        if is_missing(&there) { read(self).await.or(there) } else { there }
    }

    async fn get_here(&self, name: &str) -> Result<Bytes> {
        let read = async { self.store.get(&self.path(name)).await?.bytes().await };
        read.await.map_err(|error| self.error("read", name, error))
    }

    async fn get_range_here(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let path = self.path(name);
        let outcome = self.store.get_range(&path, range.clone()).await;
        let cut_short = match &outcome {
            Ok(bytes) => (bytes.len() as u64) < range.end - range.start,
            Err(error) if s3::is_unreachable(error) => false,
            // Stores report a range past the end in their own ways.
            Err(_) => self.store.head(&path).await.is_ok_and(|file| file.size < range.end),
        };
        if cut_short {
            return Err(Error::corrupt(format!(
                "{} is cut short: it ends before byte {}",
                self.url_of(name),
                range.end
            )));
        }
        outcome.map_err(|error| self.error("read", name, error))
    }

    /// The names of all files under `folder`, relative to the root.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let files: Vec<_> =
            self.store.list(Some(&self.path(folder))).try_collect().await.map_err(|e| self.error("list", folder, e))?;
        let relative = |path: &Path| Some(Path::from_iter(path.prefix_match(&self.root)?).to_string());
        Ok(files.iter().filter_map(|file| relative(&file.location)).collect())
    }

    /// Deletes a file, if it exists.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let cause = self.store.delete(&self.path(name)).await.err();
        cause.and_then(|cause| failure("delete", &self.url_of(name), &cause)).map_or(Ok(()), Err)
    }

    fn path(&self, name: &str) -> Path {
        self.root.parts().chain(Path::from(name).parts()).collect()
    }

    fn error(&self, action: &str, name: &str, cause: object_store::Error) -> Error {
        let url = self.url_of(name);
        failure(action, &url, &cause).unwrap_or_else(|| match action {
            "read" => Error::corrupt(format!("{url} is missing")),
            _ => Error::retryable(format!("cannot {action} {url}: the store does not know its folder")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn files_are_written_listed_and_deleted_by_relative_name() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage::open(&format!("file://{}/a%20b/", folder.path().display())).unwrap();
        storage.put("segments/1", Bytes::from_static(b"hello")).await.unwrap();
        assert!(folder.path().join("a b/segments/1").exists());
        assert_eq!(storage.list("segments").await.unwrap(), ["segments/1"]);
        assert_eq!(storage.get_range("segments/1", 1..3).await.unwrap(), "el");
        storage.delete("segments/1").await.unwrap();
        storage.delete("segments/1").await.unwrap();
        assert!(storage.list("segments").await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn a_missing_or_short_file_is_corrupt_and_named() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage::open(folder.path().to_str().unwrap()).unwrap();
        storage.put("short", Bytes::from_static(b"hello")).await.unwrap();
        for (name, range) in [("gone", 0..1), ("short", 3..9), ("short", 7..9)] {
            let error = storage.get_range(name, range).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.message().contains(name), "{error}");
        }
    }

    #[test]
    fn a_place_that_others_could_not_find_is_refused() {
        for url in ["checkpoints", "file://checkpoints/a", "gs://a/b"] {
            assert_eq!(Storage::open(url).unwrap_err().kind(), ErrorKind::User, "{url}");
        }
    }
}
