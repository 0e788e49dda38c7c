//! Training on several ranks.
//!
//! The leader alone reads and writes the run folder. Each other rank is sent a copy of it, and resumes that in a
//! scratch folder, so all take the same steps with no shared file system.

use std::path::Path;

use tiltflow_data::write_atomically;
use tiltflow_kernels::World;

use crate::{Error, Result, Summary, run_folder::FILES};

/// Gives `folder`, on every rank, the files of the run that it holds on the leader.
pub(crate) fn share_folder(world: &World, folder: &Path) -> Result<()> {
    for path in FILES.iter().filter(|_| world.ranks() > 1).map(|name| folder.join(name)) {
        let own = (world.is_leader() && path.exists()).then(|| std::fs::read(&path).map_err(Error::io(&path)));
        let bytes = world.broadcast(own.transpose()?.unwrap_or_default());
        if !world.is_leader() && !bytes.is_empty() {
            write_atomically(&path, &bytes)?;
        }
    }
    Ok(())
}

/// Waits for the leader to finish, and gives its summary.
pub(crate) fn share_summary(world: &World, summary: Summary) -> Summary {
    let bytes = world.broadcast(serde_json::to_vec(&summary).expect("plain values"));
    world.set_busy(false);
    if world.is_leader() { summary } else { serde_json::from_slice(&bytes).unwrap_or(summary) }
}
