//! What each method needs of a model's paths, which a run paired by optimal transport or distilled may lack.

use tiltflow_model::jumps::{JUMPS, STRONGEST};

use crate::{
    Coupling, Error, Method, Model, Request, Restorer, Result, RewardMethod, Solver, error::require, model::Origin,
};

impl Model<'_> {
    /// Refuses `what` unless the velocity gives a score and a denoised estimate, which takes independent noise.
    pub(crate) fn needs_score(&self, what: &str) -> Result<()> {
        self.needs_velocity(what)?;
        match &self.origin {
            Origin::Run(saved) if saved.manifest.config.train.coupling == Coupling::Ot => Err(Error::Invalid(format!(
                "{what} needs a score, which a run with train.coupling = \"ot\" does not have"
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses `what` unless there is a velocity at every time.
    pub(crate) fn needs_velocity(&self, what: &str) -> Result<()> {
        require(
            !self.flow.distilled,
            format!("{what} is not for a distilled run, which only jumps: use the run that it came from"),
        )
    }

    /// Refuses a way to restore whose maths does not hold.
    pub(crate) fn check_restorer(&self, method: Restorer) -> Result<()> {
        self.needs_score("restore")?;
        require(!self.codec.is_counts(), "restore is not for counts")?;
        match self.latent {
            Some(_) => require(
                matches!(method, Restorer::Psld | Restorer::Dps),
                format!("{} is not for a latent model: use psld or dps", method.name()),
            ),
            None => require(method != Restorer::Psld, "psld is for a latent model"),
        }
    }

    /// Refuses a request whose maths does not hold. `method` is where its guidance comes from.
    pub(crate) fn check_paths(&self, request: &Request, method: Method) -> Result<()> {
        let scores = [
            (request.solver == Solver::Stochastic, "--solver stochastic"),
            (method == Method::Classifier, "--method classifier"),
            (request.projected, "--projected"),
            (request.reward_method == RewardMethod::Denoise, "--method denoise"),
            (request.reward_method == RewardMethod::Value, "--method value"),
        ];
        scores.into_iter().filter(|(applies, _)| *applies).try_for_each(|(_, what)| self.needs_score(what))?;
        let velocities = [
            (![Solver::default(), Solver::Euler].contains(&request.solver), "--solver"),
            (request.exact, "--exact"),
            (request.interval.is_some(), "--interval"),
            (!request.add.is_empty(), "--add"),
            (!request.avoid.is_empty(), "--avoid"),
            (request.guidance > STRONGEST, &format!("--guidance above {STRONGEST}")),
            (request.steps.is_some_and(|steps| !JUMPS.contains(&steps)), "--steps other than 1, 2 or 4"),
        ];
        velocities.into_iter().filter(|(applies, _)| *applies).try_for_each(|(_, what)| self.needs_velocity(what))
    }
}
