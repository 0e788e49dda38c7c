//! Ranks joined by MPI.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use mpi::{
    Threading,
    collective::SystemOperation,
    environment::Universe,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Root},
};

use crate::{DeviceError, World, world::Link};

/// MPI counts values in 32 bits.
const MOST_AT_ONCE: usize = 1 << 28;

struct Mpi {
    universe: Option<Universe>,
    is_busy: AtomicBool,
}

pub(crate) fn join() -> Result<World, DeviceError> {
    // The training loop runs on one of the engine's threads.
    let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
        .ok_or(DeviceError::Mpi("a process can join only once"))?;
    let all = universe.world();
    let [rank, ranks, local_rank] = [all.rank(), all.size(), all.split_shared(0).rank()].map(|count| count as usize);
    if threading < Threading::Serialized {
        return Err(DeviceError::Mpi("this MPI library was built without threads"));
    }
    // It starts out busy, since opening a device may yet fail on one rank alone.
    let link = Mpi { universe: Some(universe), is_busy: (ranks > 1).into() };
    Ok(World { rank, ranks, local_rank, link: Some(Box::new(link)) })
}

impl Link for Mpi {
    fn add_up(&self, values: &mut [f32]) {
        for part in values.chunks_mut(MOST_AT_ONCE) {
            let own = part.to_vec();
            SimpleCommunicator::world().all_reduce_into(&own[..], part, SystemOperation::sum());
        }
    }

    fn broadcast(&self, bytes: &mut Vec<u8>) {
        let (all, mut length) = (SimpleCommunicator::world(), bytes.len() as u64);
        all.process_at_rank(0).broadcast_into(&mut length);
        bytes.resize(length as usize, 0);
        bytes.chunks_mut(MOST_AT_ONCE).for_each(|part| all.process_at_rank(0).broadcast_into(part));
    }

    fn set_busy(&self, is_busy: bool) {
        self.is_busy.store(is_busy, Relaxed);
    }
}

impl Drop for Mpi {
    /// Finalising would wait for ranks that are waiting for this one. The launcher ends a job whose rank leaves without it.
    fn drop(&mut self) {
        if self.is_busy.load(Relaxed) {
            std::mem::forget(self.universe.take());
        }
    }
}

impl fmt::Debug for Mpi {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("MPI")
    }
}
