//! Choosing a device, and running rows on it.

use std::{ops::Range, str::FromStr};

use burn::tensor::Device;
use rayon::prelude::*;

use crate::World;

const MAX_THREADS: usize = 1024;

/// Which device to ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// A hardware GPU if the build and the machine have one, or else the CPU.
    #[default]
    Auto,
    /// The CPU, with the fused kernels.
    Cpu,
    /// The best wgpu adapter, even a software one.
    Gpu,
    /// burn's reference CPU backend.
    Ndarray,
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            "ndarray" => Ok(Self::Ndarray),
            _ => Err("the devices are auto, cpu, gpu and ndarray".into()),
        }
    }
}

/// Why a device cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    /// The backend was not compiled in.
    #[error("this build has no {0} backend: build it with `--features {0}`, or use `--device cpu`")]
    NotBuilt(&'static str),
    /// wgpu found nothing to run on.
    #[error("no GPU adapter was found ({0}): install a driver, or use `--device cpu`")]
    NoAdapter(String),
    /// The worker threads did not start.
    #[error("cannot start {0} threads: {1}")]
    Threads(usize, String),
    /// MPI did not start.
    #[error("cannot join the MPI job: {0}")]
    Mpi(&'static str),
}

/// A device, and the threads that feed it.
#[derive(Debug)]
pub struct Engine {
    device: Device,
    name: String,
    is_gpu: bool,
    pool: rayon::ThreadPool,
    world: World,
}

impl Engine {
    /// Opens a device. `threads` defaults to one for each core.
    pub fn new(choice: DeviceChoice, threads: Option<usize>) -> Result<Self, DeviceError> {
        Self::open(choice, threads, World::ALONE)
    }

    /// The same, as one rank of the MPI job that started this process. Training is then shared among the ranks, which
    /// must all ask for it alike. Without the `mpi` feature, or with no launcher, it is the only rank.
    pub fn join(choice: DeviceChoice, threads: Option<usize>) -> Result<Self, DeviceError> {
        #[cfg(feature = "mpi")]
        let world = crate::mpi::join()?;
        #[cfg(not(feature = "mpi"))]
        let world = World::ALONE;
        Self::open(choice, threads, world).inspect(|engine| engine.world.set_busy(false))
    }

    fn open(choice: DeviceChoice, threads: Option<usize>, world: World) -> Result<Self, DeviceError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = threads.unwrap_or(cores.min(MAX_THREADS));
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(DeviceError::Threads(threads, format!("use 1 to {MAX_THREADS}")));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .map_err(|cause| DeviceError::Threads(threads, cause.to_string()))?;
        let adapter = match choice {
            DeviceChoice::Gpu => Some(adapter(world.local_rank)?),
            DeviceChoice::Auto => adapter(world.local_rank).ok().filter(|adapter| !adapter.is_software),
            DeviceChoice::Cpu | DeviceChoice::Ndarray => None,
        };
        let is_gpu = adapter.is_some();
        let on_threads = format!("{threads} thread{}", if threads == 1 { "" } else { "s" });
        let (device, name) = match adapter {
            Some(adapter) => (adapter.device, format!("gpu ({})", adapter.name)),
            None if choice == DeviceChoice::Ndarray => (ndarray()?, format!("ndarray ({on_threads})")),
            None => (Device::flex(), format!("cpu ({on_threads})")),
        };
        let name = if world.ranks > 1 { format!("{name} on the first of {} ranks", world.ranks) } else { name };
        Ok(Self { device, name, is_gpu, pool, world })
    }

    /// The ranks that it trains with.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// Where tensors live.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The device in words, such as `cpu (2 threads)`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the device is a GPU, on which each operation has a fixed cost.
    pub fn is_gpu(&self) -> bool {
        self.is_gpu
    }

    /// How many parts of a batch run at once: one for each CPU thread, or one on a GPU.
    pub fn lanes(&self) -> usize {
        if self.is_gpu { 1 } else { self.pool.current_num_threads() }
    }

    /// The rows that one lane should hold, if each is `tokens` vectors: few enough to stay in a core's cache, or enough to fill a GPU.
    pub fn chunk_rows(&self, tokens: usize) -> usize {
        let (rows, vectors) = if self.is_gpu { (8192, 1 << 17) } else { (256, 1 << 13) };
        (vectors / tokens).clamp(1, rows)
    }

    /// A rough rate of work in FLOP/s, for sizing a network to a time limit. It is assumed, not measured.
    pub fn nominal_speed(&self) -> f64 {
        if self.is_gpu { 2e12 } else { 1e11 * self.lanes().min(8) as f64 }
    }

    /// Runs `work` on the engine's threads. A loop inside it saves a hand-over at each [`Engine::map`].
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Applies `work` to each item, a lane to an item, and keeps the order.
    pub fn map<I: Send, T: Send>(&self, items: Vec<I>, work: impl Fn(I) -> T + Sync + Send) -> Vec<T> {
        if self.lanes() == 1 {
            return items.into_iter().map(work).collect();
        }
        self.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
    }

    /// Cuts this rank's share of `0..rows` into one range for each lane, or fewer where a part would be too small to pay.
    pub fn split(&self, rows: usize, tokens: usize) -> Vec<Range<usize>> {
        let share = self.world.share(rows);
        let parts = self.lanes().min(share.len() * tokens / 32).max(1).min(share.len());
        let cut = |k: usize| share.start + k * share.len() / parts;
        (0..parts).map(|k| cut(k)..cut(k + 1)).collect()
    }
}

#[derive(Clone)]
struct Adapter {
    device: Device,
    name: String,
    is_software: bool,
}

/// Ranks that share a machine each take the GPU of their own number, unless the launcher has hidden it.
#[cfg(feature = "wgpu-untuned")]
fn adapter(local_rank: usize) -> Result<Adapter, DeviceError> {
    use burn::tensor::{DeviceKind, wgpu::wgpu::DeviceType};

    // burn refuses to initialise the same adapter twice in one process.
    static ADAPTER: std::sync::OnceLock<Result<Adapter, DeviceError>> = std::sync::OnceLock::new();
    let open = || {
        let own = || Device::wgpu_options().device_kind(DeviceKind::DiscreteGpu(local_rank)).init_with_setup().ok();
        let found = (local_rank > 0).then(own).flatten().map_or_else(|| Device::wgpu_options().init_with_setup(), Ok);
        let (device, setup) = found.map_err(|cause| DeviceError::NoAdapter(cause.to_string()))?;
        let info = setup.adapter.get_info();
        Ok(Adapter { device, name: info.name, is_software: info.device_type == DeviceType::Cpu })
    };
    ADAPTER.get_or_init(open).clone()
}

#[cfg(not(feature = "wgpu-untuned"))]
fn adapter(_: usize) -> Result<Adapter, DeviceError> {
    Err(DeviceError::NotBuilt("wgpu"))
}

#[cfg(feature = "ndarray")]
#[allow(deprecated, reason = "kept as an independent reference")]
fn ndarray() -> Result<Device, DeviceError> {
    Ok(Device::ndarray())
}

#[cfg(not(feature = "ndarray"))]
fn ndarray() -> Result<Device, DeviceError> {
    Err(DeviceError::NotBuilt("ndarray"))
}
