//! Weights and training state as safetensors files, written atomically.

use std::{collections::HashMap, path::Path};

use burn::tensor::{Device, Tensor};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tiltflow_data::{Error, Result, write_atomically};
use tiltflow_kernels::{download, upload};
use tiltflow_model::Parameter;

const NOTE: &str = "progress";

/// Matrices on the host, by name.
#[derive(Default)]
pub(crate) struct Outgoing(Vec<(String, [usize; 2], Vec<f32>)>);

impl Outgoing {
    /// Adds one tensor for each parameter, under its name with `prefix` before it.
    pub fn add<'a>(
        &mut self,
        prefix: &str,
        parameters: &[Parameter],
        tensors: impl IntoIterator<Item = &'a Tensor<2>>,
    ) {
        let named = parameters.iter().zip(tensors);
        self.0.extend(named.map(|(parameter, tensor)| {
            (format!("{prefix}{}", parameter.name), parameter.shape, download(tensor.clone()))
        }));
    }

    pub fn is_finite(&self) -> bool {
        self.0.iter().all(|(_, _, values)| values.iter().all(|value| value.is_finite()))
    }

    pub fn save(&self, path: &Path, note: Option<String>) -> Result<()> {
        let views = self.0.iter().map(|(name, shape, values)| {
            (
                name,
                TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values))
                    .expect("the shape fits the values"),
            )
        });
        let bytes = safetensors::serialize(views, note.map(|note| HashMap::from([(NOTE.into(), note)])));
        write_atomically(path, &bytes.map_err(|cause| Error::content(path, cause))?)
    }
}

/// A file's bytes, to take matrices from.
pub(crate) struct Incoming<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
}

impl<'a> Incoming<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        Ok(Self { path, bytes: std::fs::read(path).map_err(Error::io(path))? })
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::content(self.path, format!("the file is cut off or damaged: {cause}"))
    }

    pub fn note(&self) -> Result<String> {
        let (_, header) = SafeTensors::read_metadata(&self.bytes).map_err(|cause| self.damaged(cause))?;
        header
            .metadata()
            .as_ref()
            .and_then(|notes| notes.get(NOTE).cloned())
            .ok_or_else(|| self.damaged("it holds no progress"))
    }

    /// Whether it holds a matrix of this name.
    pub fn has(&self, name: &str) -> bool {
        SafeTensors::read_metadata(&self.bytes).is_ok_and(|(_, header)| header.info(name).is_some())
    }

    pub fn take(&self, prefix: &str, parameters: &[Parameter], device: &Device) -> Result<Vec<Tensor<2>>> {
        let tensors = SafeTensors::deserialize(&self.bytes).map_err(|cause| self.damaged(cause))?;
        let take = |Parameter { name, shape, .. }: &Parameter| {
            let view = tensors.tensor(&format!("{prefix}{name}")).map_err(|cause| self.damaged(cause))?;
            let values: Vec<f32> = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            if view.dtype() != Dtype::F32 || view.shape() != shape || !values.iter().all(|value| value.is_finite()) {
                return Err(self.damaged(format!("{name} is not a finite float32 matrix of shape {shape:?}")));
            }
            Ok(upload(values, shape[0], device))
        };
        parameters.iter().map(take).collect()
    }
}

/// Writes a network's weights.
pub fn save_weights(path: &Path, parameters: &[Parameter], weights: &[Tensor<2>]) -> Result<()> {
    let mut file = Outgoing::default();
    file.add("", parameters, weights);
    file.save(path, None)
}

/// Reads a network's weights onto any device.
pub fn load_weights(path: &Path, parameters: &[Parameter], device: &Device) -> Result<Vec<Tensor<2>>> {
    Incoming::open(path)?.take("", parameters, device)
}
