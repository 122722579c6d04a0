//! The data directory, which one TaskManager holds at a time and which keeps its id over restarts.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use thalweg_common::{Error, Result, TaskManagerId};

/// The file in a data directory that holds the id. Whoever writes it before the first start chooses that.
pub const ID_FILE: &str = "taskmanager-id";

pub struct DataDir {
    id: TaskManagerId,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Error::io(format_args!("use the data directory {}", path.display()), &error);
        fs::create_dir_all(path).map_err(failed)?;
        let mut file = File::options().read(true).append(true).create(true).open(path.join(ID_FILE)).map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::user(format!("another TaskManager uses {}; give each its own --data-dir", path.display()))
            }
            TryLockError::Error(error) => failed(error),
        })?;

        let mut id = String::new();
        file.read_to_string(&mut id).map_err(failed)?;
        if id.trim().is_empty() {
            id = format!("tm-{:08x}\n", uuid::Uuid::new_v4().as_fields().0);
            file.write_all(id.as_bytes()).map_err(failed)?;
        }
        Ok(Self { id: TaskManagerId(id.trim().to_owned()), _lock: file })
    }

    pub fn id(&self) -> &TaskManagerId {
        &self.id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_at_a_time_keeps_the_same_id() {
        let folder = tempfile::tempdir().unwrap();
        let first = DataDir::open(folder.path()).unwrap();
        assert!(DataDir::open(folder.path()).is_err_and(|error| error.message().contains("another TaskManager")));
        let id = first.id().clone();
        drop(first);
        assert_eq!(DataDir::open(folder.path()).unwrap().id(), &id);
    }
}
