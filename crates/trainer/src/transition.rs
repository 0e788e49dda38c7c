//! Flow matching from a state before, and an intervention, to the state after.

use std::ops::Range;

use burn::tensor::Tensor;
use tiltflow_model::{Examples, Parameter, path::time_at};

use crate::{Batch, Error, FlowMatching, Objective, Pairs, flow_matching::drop_conditions};

/// Trains a flow whose last condition is the state before.
pub struct Transition<'a> {
    /// The flow and its data.
    pub matching: FlowMatching<'a>,
    /// The pairs.
    pub pairs: &'a Pairs<'a>,
    /// Each row as a state, row-major.
    pub states: &'a [f32],
}

impl Objective for Transition<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.matching.parameters()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let (FlowMatching { flow, rows, dropout, .. }, mut examples) = (self.matching, Examples::default());
        let (dim, conditions) = (flow.network.inputs, &flow.network.conditions);
        let state = |row: usize| &self.states[row * dim..][..dim];
        for k in part {
            let mut stream = batch.stream.child(k as u64);
            // A response may be far larger than the noise, and is then settled early. New pairs leave little to memorise there.
            examples.times.push(time_at(batch.slice(k, &mut stream).powf(1.5)));
            let own = self.pairs.pick(batch.held_out, &mut stream);
            let loan = (!batch.held_out).then(|| self.pairs.borrow(own.1, &mut stream)).flatten();
            let ((before, after), start) =
                (loan.as_ref().map_or(own, |loan| (loan.before, loan.lender.1)), examples.x1.len());
            rows.dataset.encoded.draw(after, &mut stream, &mut examples.x1);
            let mut given = [&rows.dataset.given(after)[..conditions.width() - dim], state(before)].concat();
            drop_conditions(conditions, dropout, &mut given, &mut stream);
            if let Some(loan) = loan {
                let gaps = state(before).iter().zip(state(loan.lender.0)).take(flow.reals);
                examples.x1[start..].iter_mut().zip(gaps).for_each(|(x1, (own, lent))| *x1 += own - lent);
                // With no state it would pass for one of the data's own rows.
                given[conditions.width() - dim..].copy_from_slice(state(before));
            }
            examples.given.push(&given);
            examples.noise.push(stream);
        }
        Ok(flow.with(weights).loss(examples))
    }
}
