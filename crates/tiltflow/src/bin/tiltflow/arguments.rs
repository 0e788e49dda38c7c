//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tiltflow::{
    Damage, DeviceChoice, Extra, Measured, Method, Request, Restorer, RewardMethod, Scoring, Shard, Solver,
};

use crate::tuning::{Finetune, Further, Replace, Rewarding};

const OPERATORS: &str = "matrix:A.npy, mask:M.npy or .png, blur:SIGMA or KERNEL.npy, downsample:K, mri:M.npy, ct:ANGLES or cryoem:POSES.csv";

/// Conditional flow matching: train a flow on your data, then steer its samples.
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// auto, cpu, gpu or ndarray
    #[arg(long, global = true, default_value = "auto")]
    pub device: DeviceChoice,
    /// CPU threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The random seed [default: 0, or the config's]
    #[arg(long, global = true, value_name = "K")]
    pub seed: Option<u64>,
    /// Rows at a time. In training this is train.batch; elsewhere it changes only the speed
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub batch_size: Option<u32>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress and no notes, only warnings
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print a commented config that fits a data file
    #[command(after_help = "Example:\n  tiltflow init penguins.csv > penguins.toml")]
    Init {
        /// A table, a .npy or idx array, a folder of images, or an .h5ad file
        data: PathBuf,
        /// Set a key of the [data] section, such as data.decimal=,
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        set: Vec<(String, String)>,
    },
    /// Train a flow from a config
    #[command(after_help = "Example:\n  tiltflow train configs/digits.toml --set train.minutes=1")]
    Train(Train),
    /// Describe a model
    #[command(after_help = "Example:\n  tiltflow info runs/digits --json")]
    Info {
        /// A run folder, or a Gaussian mixture in a .json file
        model: PathBuf,
    },
    /// Draw samples
    #[command(
        after_help = "Example:\n  tiltflow sample runs/digits --given label=7 --guidance 2 -n 64 --out sevens.png"
    )]
    Sample(Sample),
    /// Train a copy of a run towards a reward, so that it samples the result at plain speed
    #[command(after_help = "Example:\n  tiltflow finetune runs/digits --reward brightness --beta 3 --out runs/bold")]
    Finetune(Finetune),
    /// Train a copy of a run that samples in 1, 2 or 4 steps, with guidance at no extra cost
    #[command(after_help = "Example:\n  tiltflow distill runs/digits --out runs/fast")]
    Distill(Further),
    /// Sample what lay behind noisy measurements, or fill a table's empty cells
    #[command(
        after_help = "Examples:\n  tiltflow restore runs/digits --measured blurred.npy --operator blur:1 --noise 0.5 --out sharp.png\n  tiltflow restore runs/penguins --measured datasets/penguins.csv -n 5 --out filled.csv"
    )]
    Restore(Restore),
    /// Damage clean data, to try restore on
    #[command(after_help = "Example:\n  tiltflow measure clean.npy --operator blur:1 --noise 0.5 --out blurred.npy")]
    Measure {
        /// An array, an image, a folder of images, or a table of numbers
        file: PathBuf,
        #[arg(long, value_name = "SPEC", help = OPERATORS)]
        operator: String,
        /// The standard deviation of the noise to add, in the data's units
        #[arg(long, value_name = "SIGMA", default_value_t = 0.0, allow_negative_numbers = true)]
        noise: f64,
        /// A .npy file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Set a key of the [data] section, such as data.resize=[64,64]
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        set: Vec<(String, String)>,
    },
    /// Measure fidelity against diversity over guidance scales
    #[command(after_help = "Example:\n  tiltflow sweep runs/digits --guidance 0.5,1,2,4 --out sweep.png")]
    Sweep {
        /// A run folder, or a Gaussian mixture in a .json file
        model: PathBuf,
        /// The scales
        #[arg(long, value_name = "S,S,…", value_delimiter = ',', default_value = "0.5,1,1.5,2,3,5")]
        guidance: Vec<f32>,
        /// Samples for each scale and condition. With none given, each level of the first category is a condition
        #[arg(short, default_value_t = 500)]
        n: u64,
        /// Also write a .png plot
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        steering: Steering,
    },
    /// Give the log-density of real rows
    #[command(
        after_help = "Example:\n  tiltflow likelihood runs/penguins --input datasets/penguins.csv --out scores.csv"
    )]
    Likelihood {
        #[command(flatten)]
        rows: RealRows,
        /// A .csv, .parquet or .npy file [default: CSV on standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Estimates to average for each row, where the figure is not exact
        #[arg(long, value_name = "N", default_value_t = Scoring::new("").draws)]
        draws: usize,
    },
    /// Check that a model's 50% and 90% intervals cover new rows that often
    #[command(after_help = "Example:\n  tiltflow calibrate runs/posterior --input new_simulations.csv")]
    Calibrate(RealRows),
    /// Measure how well samples match real rows
    #[command(after_help = "Example:\n  tiltflow compare datasets/penguins.csv samples.csv --out report.html")]
    Compare {
        /// The real table, images or cells
        real: PathBuf,
        /// The samples
        samples: PathBuf,
        /// Also write a .html report with plots. For cells, also a .png plot or a .csv of each gene's effect
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Set a key of the [data] section for the real table
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        set: Vec<(String, String)>,
    },
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  tiltflow completions bash > tiltflow.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Train {
    /// A .toml or .json config
    pub config: PathBuf,
    /// The run folder [default: runs/<the config's name>]
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Override a key of the config
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    #[command(flatten)]
    pub existing: Replace,
}

#[derive(Args)]
pub struct Sample {
    /// A run folder, or a Gaussian mixture in a .json file
    pub model: PathBuf,
    /// A .csv, .parquet, .npy, .h5ad or .png file, or a folder for images [default: CSV on standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Samples for each row of conditions
    #[arg(short, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    n: u64,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    steering: Steering,
    #[command(flatten)]
    reward: Rewarding,
}

#[derive(Args)]
pub struct Restore {
    /// A run folder, or a Gaussian mixture in a .json file
    pub model: PathBuf,
    /// A .npy with a measurement in each entry of its first axis, images, or a table with empty cells
    #[arg(long, value_name = "FILE")]
    measured: PathBuf,
    #[arg(long, value_name = "SPEC", help = OPERATORS)]
    operator: Option<String>,
    /// The standard deviation of the measurements' noise, in the data's units
    #[arg(long, value_name = "SIGMA", default_value_t = 0.0, allow_negative_numbers = true)]
    noise: f64,
    /// Samples for each measurement [default: 8, or 1 with no --operator]
    #[arg(short, value_parser = clap::value_parser!(u64).range(1..))]
    n: Option<u64>,
    /// A .csv, .parquet, .npy or .png file, or a folder for images [default: CSV on standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// particles, moments, dps, pigdm, ddrm or red-diff, or psld for a latent model [default: the most accurate for the problem's size]
    #[arg(long, value_name = "NAME")]
    method: Option<Restorer>,
    /// A factor on the step of dps and red-diff
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    step_size: f32,
    /// The true images, for PSNR and SSIM
    #[arg(long, value_name = "FILE")]
    clean: Option<PathBuf>,
    /// Also write a .png of the measurements, samples, mean and spread
    #[arg(long, value_name = "FILE")]
    figure: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    guidance: Guidance,
}

#[derive(Args)]
struct Target {
    /// A file with one row of conditions in each row
    #[arg(long, value_name = "FILE")]
    given_file: Option<PathBuf>,
    /// The states before a treatment, such as control cells. -n counts for each
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Aim at p(x)·p(y|x)^S: 0 is unconditional, 1 the plain conditional, and more favours what is typical of the condition
    #[arg(long, value_name = "S", default_value_t = 1.0, allow_negative_numbers = true)]
    guidance: f32,
    /// Draw only part I of N, from 1. The parts in order are the rows of the whole
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

#[derive(Args)]
pub struct Steering {
    #[command(flatten)]
    guidance: Guidance,
    /// Follow p(x)·p(y|x)^S truly, which plain guidance does only at 0 and 1
    #[arg(long)]
    exact: bool,
    /// For guidance cfg or classifier, and for a reward particles, denoise or value. Give one of each with a comma [default: cfg,particles]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = method)]
    method: Vec<Way>,
    /// euler, midpoint, heun, multistep, adaptive or stochastic
    #[arg(long, value_name = "NAME", default_value = "multistep")]
    solver: Solver,
    /// The error that the adaptive solver allows a step
    #[arg(long, default_value_t = Request::new(1).tolerance)]
    tolerance: f32,
}

#[derive(Args)]
#[group(id = "terms")]
struct Guidance {
    /// A condition. For a vector, the value is a .npy file
    #[arg(long, value_name = "COL=VALUE", value_parser = pair)]
    given: Vec<(String, String)>,
    /// COL=VALUE terms with and, or, not and brackets
    #[arg(long, value_name = "EXPR")]
    compose: Option<String>,
    /// Add a guidance term, at its own scale or that of --guidance
    #[arg(long, value_name = "COL=VALUE[@S]")]
    add: Vec<Extra>,
    /// Subtract a guidance term, at its own scale or that of --guidance
    #[arg(long, value_name = "COL=VALUE[@S]")]
    avoid: Vec<Extra>,
    /// Guide beyond S = 1 only at times from A to B, where 0 is noise and 1 is data
    #[arg(long, value_name = "A,B", value_parser = interval)]
    interval: Option<[f32; 2]>,
    /// Project that part of the guidance, against the overshoot of a large S
    #[arg(long)]
    projected: bool,
    /// Steps from noise to data [default: enough for the method]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
}

#[derive(Args)]
pub struct RealRows {
    /// A run folder, or a Gaussian mixture in a .json file
    pub model: PathBuf,
    /// The rows, with any conditions as columns beside them
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// A condition for every row. For a vector, the value is a .npy file
    #[arg(long, value_name = "COL=VALUE", value_parser = pair)]
    given: Vec<(String, String)>,
}

impl RealRows {
    pub fn scoring(&self, common: &Common) -> Scoring {
        let mut scoring = Scoring::new(&self.input);
        (scoring.given, scoring.seed) = (self.given.clone(), common.seed.unwrap_or(0));
        scoring
    }
}

impl Sample {
    pub fn request(self, common: &Common) -> Request {
        let mut request = self.target.apply(self.steering.request(self.n, common));
        request.tilt = self.reward.tilt();
        request
    }
}

impl Restore {
    pub fn restore(self, common: &Common) -> tiltflow::Restore {
        let n = self.n.unwrap_or(if self.operator.is_some() { 8 } else { 1 });
        let mut restore =
            tiltflow::Restore::new(self.target.apply(self.guidance.request(n, common)), Measured::File(self.measured));
        (restore.operator, restore.noise) = (self.operator.map(Damage::Named), self.noise);
        (restore.method, restore.step_size, restore.clean, restore.figure) =
            (self.method, self.step_size, self.clean, self.figure);
        restore
    }
}

impl Target {
    fn apply(self, mut request: Request) -> Request {
        (request.given_file, request.from) = (self.given_file, self.from);
        request.shard = self.shard.unwrap_or(Shard::WHOLE);
        request.guidance(self.guidance)
    }
}

impl Steering {
    pub fn request(self, n: u64, common: &Common) -> Request {
        let mut request = self.guidance.request(n, common);
        (request.exact, request.solver, request.tolerance) = (self.exact, self.solver, self.tolerance);
        for way in self.method {
            match way {
                Way::Guidance(method) => request.method = Some(method),
                Way::Reward(method) => request.reward_method = method,
            }
        }
        request
    }
}

impl Guidance {
    fn request(self, n: u64, common: &Common) -> Request {
        let mut request = Request::new(n as usize).seed(common.seed.unwrap_or(0));
        (request.given, request.compose, request.add, request.avoid) = (self.given, self.compose, self.add, self.avoid);
        (request.interval, request.projected, request.steps) = (self.interval, self.projected, self.steps);
        request.batch_size = common.batch_size.map(|size| size as usize);
        request
    }
}

#[derive(Clone, Copy)]
enum Way {
    Guidance(Method),
    Reward(RewardMethod),
}

fn method(name: &str) -> Result<Way, String> {
    name.parse()
        .map(Way::Guidance)
        .or_else(|first| name.parse().map(Way::Reward).map_err(|second| format!("{first}; {second}")))
}

fn interval(text: &str) -> Result<[f32; 2], String> {
    let ends = text.split_once(',').and_then(|(a, b)| Some([a.trim().parse().ok()?, b.trim().parse().ok()?]));
    ends.ok_or("expected two times, such as 0.2,0.8".into())
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE".into())
}
