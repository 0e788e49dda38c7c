//! A network with no time: an encoder, a decoder or a predictor. It is an MLP with a linear path from end to end.

use burn::tensor::{Tensor, activation::softmax};
use tiltflow_kernels::{Activation::Identity, dense, upload};

use crate::{Conditions, Given, Network, Parameter, Role, calls, mlp};

/// How a coder takes in conditions, before each block.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// They scale and shift its features (Perez et al. 2018).
    Film(Conditions),
    /// Its features attend to a token for each of them, and to one that is always there.
    Attention(Conditions),
}

/// A coder's sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Coder {
    /// The width of a row of input.
    pub inputs: usize,
    /// The width of a row of output.
    pub outputs: usize,
    /// The width of the residual stream.
    pub width: usize,
    /// The number of residual blocks. With none it is one affine map.
    pub depth: usize,
    /// With none it is blind to conditions.
    pub reading: Option<Reading>,
}

impl Coder {
    /// Its weights. The last two are the output's matrix and bias.
    pub fn parameters(&self) -> Vec<Parameter> {
        let (&Self { inputs, outputs, width, depth, .. }, mut all) = (self, Vec::new());
        if depth > 0 {
            all.extend([
                Parameter::new("input", [inputs, width], Role::Edge, 1.0 / inputs as f32),
                Parameter::bias("input_bias", width),
            ]);
        }
        for k in 0..depth {
            let given = |conditions: &Conditions, variance| {
                Parameter::new(format!("block{k}.given"), [conditions.feature_count(), 2 * width], Role::Edge, variance)
            };
            all.extend(match &self.reading {
                Some(Reading::Film(conditions)) => vec![given(conditions, 0.0)],
                Some(Reading::Attention(conditions)) => {
                    vec![given(conditions, 0.1), Parameter::hidden(format!("block{k}.query"), [width, width])]
                }
                None => Vec::new(),
            });
            all.extend(mlp::block_parameters(k, width));
        }
        // An output that narrows starts at random, or an encoder and its decoder would give each other no gradient.
        let last = if depth > 0 { width } else { inputs };
        let [output, bias] = Parameter::output([last, outputs]);
        all.extend([
            Parameter { spread: if outputs < inputs { (last as f32).powf(-0.5) } else { 0.0 }, ..output },
            bias,
        ]);
        all
    }

    /// The MLP that does about as much work.
    fn nearest_network(&self) -> Network {
        let &Self { inputs, outputs, width, depth, .. } = self;
        let width = if depth > 0 { width } else { outputs };
        Network { inputs, outputs, width, depth, conditions: Conditions::default(), unet: None }
    }

    /// `[rows, inputs]` to `[rows, outputs]`. `given` is read only if it has a [`Reading`].
    pub fn forward(&self, weights: &[Tensor<2>], mut h: Tensor<2>, given: &Given) -> Tensor<2> {
        calls::note(|| self.nearest_network(), weights, &h);
        let (mut weights, rows, device) = (weights.iter(), h.dims()[0], h.device().without_autodiff());
        let mut next = || weights.next().expect("the weights are a coder's");
        if self.depth > 0 {
            h = dense(Identity, h, next(), [next()]);
        }
        let halves = |both: Tensor<2>| [0, self.width].map(|start| both.clone().narrow(1, start, self.width));
        for _ in 0..self.depth {
            match &self.reading {
                Some(Reading::Film(conditions)) => {
                    let [scale, shift] =
                        halves(dense(Identity, upload(conditions.features(given), rows, &device), next(), []));
                    h = h * (scale + 1.0) + shift;
                }
                Some(Reading::Attention(conditions)) => {
                    let (tokens, width) = (conditions.0.len() + 1, self.width);
                    let [keys, values] =
                        halves(dense(Identity, upload(conditions.tokens(given), rows * tokens, &device), next(), []))
                            .map(|half| half.reshape([rows, tokens, width]));
                    let query = dense(Identity, h.clone(), next(), []).reshape([rows, 1, width]);
                    let shares = softmax((keys * query).sum_dim(2) / (width as f32).sqrt(), 1);
                    h = h + (values * shares).sum_dim(1).reshape([rows, width]);
                }
                None => {}
            }
            h = mlp::block(h, [next(), next(), next()]);
        }
        dense(Identity, h, next(), [next()])
    }
}
