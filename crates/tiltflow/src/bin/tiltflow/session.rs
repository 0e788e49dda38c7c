//! Each command as calls of the library.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use clap::CommandFactory;
use serde::Serialize;
use tiltflow::{Config, DeviceChoice, Drawn, Engine, Model, Observer, Sweep};

use crate::{
    arguments::{Arguments, Command, Common, Train},
    terminal::{self, Terminal},
};

pub fn run(Arguments { command, common }: Arguments) -> Result<()> {
    let session = Session { terminal: Terminal::new(common.quiet), common };
    session.run(command).inspect_err(|_| session.terminal.clear())
}

struct Session {
    common: Common,
    terminal: Terminal,
}

impl Session {
    fn run(&self, command: Command) -> Result<()> {
        match command {
            Command::Init { data, set } => {
                let config = overridden(Config::new(data), &set)?;
                Ok(write!(io::stdout(), "{}", tiltflow::init(&config.data, &self.terminal)?)?)
            }
            Command::Completions { shell } => {
                // It would panic on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "tiltflow", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
            Command::Train(arguments) => self.train(arguments),
            Command::Info { model } => {
                self.print(&Model::open(model, &Engine::new(DeviceChoice::Cpu, Some(1))?)?.info())
            }
            Command::Sample(arguments) => {
                let (engine, out) = (self.engine()?, arguments.out.clone());
                let model = Model::open(&arguments.model, &engine)?;
                let drawn = model.sample_to(&arguments.request(&self.common), out.as_deref(), &self.terminal)?;
                self.wrote(drawn.rows, &drawn, out.as_deref())
            }
            Command::Finetune(arguments) => {
                let (engine, further) = (self.engine()?, &arguments.further);
                let (model, settings) = (Model::open(&further.model, &engine)?, arguments.settings(&self.common));
                self.trained(
                    &model.finetune(&settings, &further.out, further.existing.choice(), &self.terminal)?,
                    &further.out,
                )
            }
            Command::Distill(further) => {
                let (engine, effort) = (self.engine()?, further.effort(&self.common));
                let model = Model::open(&further.model, &engine)?;
                self.trained(
                    &model.distill(effort, &further.out, further.existing.choice(), &self.terminal)?,
                    &further.out,
                )
            }
            Command::Restore(arguments) => {
                let (engine, out) = (self.engine()?, arguments.out.clone());
                let restored = Model::open(&arguments.model, &engine)?.restore_to(
                    &arguments.restore(&self.common),
                    out.as_deref(),
                    &self.terminal,
                )?;
                self.wrote(restored.drawn.rows, &restored, out.as_deref())?;
                match restored.scores {
                    Some(scores) if out.is_none() => writeln!(io::stderr(), "{scores}")?,
                    Some(scores) if !self.common.json => self.print(&scores)?,
                    _ => {}
                }
                Ok(())
            }
            Command::Measure { file, operator, noise, out, set } => {
                let (data, seed) = (overridden(Config::new(file), &set)?.data, self.common.seed.unwrap_or(0));
                let rows = tiltflow::measure(&data, (&operator, noise), seed, &out, &self.cpu()?, &self.terminal)?;
                self.wrote(rows, &Drawn { rows, ..Drawn::default() }, Some(&out))
            }
            Command::Sweep { model, guidance, n, out, steering } => {
                out.as_deref().map_or(Ok(()), Sweep::check_plot)?;
                let sweep = Model::open(model, &self.engine()?)?.sweep(
                    &steering.request(n, &self.common),
                    &guidance,
                    &self.terminal,
                )?;
                out.map_or(Ok(()), |out| sweep.plot(out))?;
                self.print(&sweep)
            }
            Command::Likelihood { rows, out, draws } => {
                let (engine, mut scoring) = (self.engine()?, rows.scoring(&self.common));
                scoring.draws = draws;
                let found =
                    Model::open(&rows.model, &engine)?.likelihood_to(&scoring, out.as_deref(), &self.terminal)?;
                let mean = found.iter().map(|row| row.log_density).sum::<f64>() / found.len() as f64;
                self.terminal.clear();
                self.terminal.note(&format!("mean log-density: {mean:.4} nats"));
                self.wrote(found.len(), &Drawn { rows: found.len(), ..Drawn::default() }, out.as_deref())
            }
            Command::Calibrate(rows) => self.print(
                &Model::open(&rows.model, &self.engine()?)?.calibrate(&rows.scoring(&self.common), &self.terminal)?,
            ),
            Command::Compare { real, samples, out, set } => {
                let (engine, real) = (self.cpu()?, overridden(Config::new(real), &set)?.data);
                if tiltflow::is_cells(&real.path) {
                    let comparison = tiltflow::compare_cells(&real, samples, &engine, &self.terminal)?;
                    out.map_or(Ok(()), |out| comparison.write(out))?;
                    return self.print(&comparison);
                }
                let comparison = tiltflow::compare(&real, samples, &engine, &self.terminal)?;
                out.map_or(Ok(()), |out| comparison.write_page(out))?;
                self.print(&comparison)
            }
        }
    }

    fn train(&self, Train { config: path, out, set, existing }: Train) -> Result<()> {
        let mut config = overridden(Config::load(&path)?, &set)?;
        config.train.seed = self.common.seed.unwrap_or(config.train.seed);
        config.train.batch = self.common.batch_size.map(|size| size as usize).or(config.train.batch);
        let out = out.unwrap_or_else(|| Path::new("runs").join(path.file_stem().unwrap_or_default()));
        let engine = self.announced(Engine::join(self.common.device, self.threads())?)?;
        let summary = tiltflow::train(&config, &out, existing.choice(), &engine, &self.terminal)?;
        if engine.world().is_leader() { self.trained(&summary, &out) } else { Ok(()) }
    }

    fn trained(&self, report: &(impl Serialize + Display), run: &Path) -> Result<()> {
        self.print(report)?;
        self.terminal.note(&format!("the run is in {}: look at {}", run.display(), run.join("preview.png").display()));
        Ok(())
    }

    fn threads(&self) -> Option<usize> {
        self.common.threads.map(usize::from)
    }

    fn engine(&self) -> Result<Engine> {
        self.announced(Engine::new(self.common.device, self.threads())?)
    }

    /// Every job that runs a model can stop cleanly when asked.
    fn announced(&self, engine: Engine) -> Result<Engine> {
        terminal::catch_interrupts()?;
        if engine.world().is_leader() {
            self.terminal.note(&format!("device: {}", engine.name()));
        }
        Ok(engine)
    }

    fn cpu(&self) -> Result<Engine> {
        Ok(Engine::new(DeviceChoice::Cpu, self.threads())?)
    }

    fn print(&self, result: &(impl Serialize + Display)) -> Result<()> {
        self.terminal.clear();
        let text = if self.common.json { serde_json::to_string_pretty(result)? } else { result.to_string() };
        Ok(writeln!(io::stdout(), "{text}")?)
    }

    fn wrote(&self, rows: usize, report: &impl Serialize, out: Option<&Path>) -> Result<()> {
        self.terminal.clear();
        match out {
            Some(_) if self.common.json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(report)?)?,
            Some(out) => self.terminal.note(&format!("wrote {rows} rows to {}", out.display())),
            None => {}
        }
        Ok(())
    }
}

fn overridden(mut config: Config, set: &[(String, String)]) -> Result<Config> {
    set.iter().try_for_each(|(key, value)| config.set(key, value))?;
    Ok(config)
}
