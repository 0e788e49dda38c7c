//! Rows of which only some cells are known, and rows as differentiable numbers.

use super::{
    Codec, Encoded, Generator,
    mixed::{Mixed, Part},
};

/// What a row's known cells say of it in model units.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// A whole row, with categories one-hot.
    pub x: Vec<f32>,
    /// The places in it that the cells settle.
    pub places: Vec<usize>,
}

/// A generated column's value before it is rounded, and how it changes with the row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Smooth {
    /// The value, in the data's units.
    pub value: f64,
    /// The place in the row that it depends on.
    pub place: usize,
    /// Its slope along that place, which is 0 for a level or a spike.
    pub slope: f64,
}

impl Codec {
    /// `row` has a place for each heading, and NaN where a cell is to be filled. Such a cell is known not to be missing.
    pub fn known(&self, row: &[f64]) -> Known {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.known(row),
            Generator::Counts(_) => Known::default(),
            Generator::Affine(affine) => {
                let values: Vec<f64> = self.generated.iter().map(|&column| row[column]).collect();
                Known {
                    x: affine.forward(&values).collect(),
                    places: (0..values.len()).filter(|&k| !values[k].is_nan()).collect(),
                }
            }
        }
    }

    /// Fills the generated cells of `row` that are NaN from one row in model units, and never with "missing".
    pub fn complete(&self, x: &[f32], row: &mut [f64]) {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.complete(x, row),
            Generator::Counts(_) => _ = self.decode(x, row),
            Generator::Affine(affine) => {
                for (&column, value) in self.generated.iter().zip(affine.decode(x)) {
                    row[column] = if row[column].is_nan() { value } else { row[column] };
                }
            }
        }
    }

    /// Each generated column of one row in model units. It holds for columns of numbers.
    pub fn smooth(&self, x: &[f32]) -> Vec<Smooth> {
        match &self.generator {
            Generator::Mixed(mixed) => {
                let all = mixed.smooth(x, self.headings.len());
                self.generated.iter().map(|&column| all[column]).collect()
            }
            Generator::Counts(_) => {
                (0..self.generated.len()).map(|place| Smooth { value: x[place].into(), place, slope: 1.0 }).collect()
            }
            Generator::Affine(affine) => (x.iter().zip(&affine.offsets).enumerate())
                .map(|(place, (&z, offset))| Smooth {
                    value: offset + affine.scale * f64::from(z),
                    place,
                    slope: affine.scale,
                })
                .collect(),
        }
    }
}

impl Mixed {
    /// The states of variable `k` that agree with the known cells of `row`, and that leave no cell missing.
    fn allowed(&self, k: usize, row: &[f64]) -> Vec<usize> {
        let variable = &self.variables[k];
        let value = variable.part.of(variable.column, |column| row[column]);
        if let Some(state) = variable.coder.state(value).filter(|_| !value.is_nan()) {
            return vec![state];
        }
        let narrow = |states: Vec<usize>, suits: &dyn Fn(usize) -> bool| {
            let fewer: Vec<usize> = states.iter().copied().filter(|&state| suits(state)).collect();
            if fewer.is_empty() { states } else { fewer }
        };
        let filled =
            narrow((0..variable.coder.states()).collect(), &|state| variable.coder.state(f64::NAN) != Some(state));
        let rules = self.derived.iter().filter(|derived| derived.parent == k);
        rules.fold(filled, |states, derived| narrow(states, &|state| derived.allows(state, row[derived.column])))
    }

    fn known(&self, row: &[f64]) -> Known {
        let mut encoded = Encoded::new(1, self.reals(), Vec::new());
        self.encode(|column| row[column], &mut encoded);
        let mut known = Known { x: encoded.centres, places: Vec::new() };
        known.places.extend((0..self.reals()).filter(|&place| !known.x[place].is_nan()));
        let mut real = 0;
        for (k, variable) in self.variables.iter().enumerate() {
            if variable.part.of(variable.column, |column| row[column]).is_nan() {
                known.places.retain(|place| !(real..real + variable.coder.reals()).contains(place));
            }
            real += variable.coder.reals();
            variable.coder.pin(&self.allowed(k, row), &mut known);
        }
        known
    }

    fn complete(&self, x: &[f32], row: &mut [f64]) {
        let (given, (mut reals, mut blocks)) = (row.to_vec(), x.split_at(self.reals()));
        let (mut states, mut gaps) = (Vec::new(), Vec::new());
        for (k, variable) in self.variables.iter().enumerate() {
            let (state, real) = variable.coder.read_among(&self.allowed(k, &given), &mut reals, &mut blocks);
            let (column, value) = (variable.column, variable.coder.value(state, real));
            states.push(state);
            match variable.part {
                Part::Since(start) => gaps.push((column, start, value)),
                _ if !given[column].is_nan() => {}
                Part::Clock => row[column] += value,
                Part::Day | Part::Value => row[column] = value,
            }
        }
        for derived in self.derived.iter().filter(|derived| given[derived.column].is_nan()) {
            row[derived.column] = derived.filled(states[derived.parent]);
        }
        // A known end places the start that it follows. Then each start places the ends that follow it.
        let mut is_placed: Vec<bool> = given.iter().map(|value| !value.is_nan()).collect();
        for &(end, start, gap) in gaps.iter().rev() {
            if is_placed[end] && !is_placed[start] {
                (row[start], is_placed[start]) = (row[end] - gap, true);
            }
        }
        gaps.into_iter().filter(|(end, ..)| !is_placed[*end]).for_each(|(end, start, gap)| row[end] = row[start] + gap);
    }

    fn smooth(&self, x: &[f32], columns: usize) -> Vec<Smooth> {
        let (hidden, mut all, (mut reals, mut blocks)) =
            (vec![f64::NAN; columns], vec![Smooth::default(); columns], x.split_at(self.reals()));
        let count = reals.len();
        for (k, variable) in self.variables.iter().enumerate() {
            let place = count - reals.len();
            let allowed = (variable.coder.states() > 1).then(|| self.allowed(k, &hidden));
            let (state, real) = variable.coder.read_among(allowed.as_deref().unwrap_or(&[0]), &mut reals, &mut blocks);
            let (value, slope) = variable.coder.smooth(state, real);
            all[variable.column] = Smooth { value, place: if slope == 0.0 { 0 } else { place }, slope };
            for derived in self.derived.iter().filter(|derived| derived.parent == k) {
                all[derived.column].value = derived.filled(state);
            }
        }
        all
    }
}
