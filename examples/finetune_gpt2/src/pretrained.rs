//! A model as Hugging Face stores it: a folder with a configuration, a tokenizer and weights.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bprop::v2::train;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::model::{Config, Weights};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";

pub struct Pretrained {
    folder: PathBuf,
}

impl Pretrained {
    /// A folder, or else the name of a model on the hub, which is fetched once into the hub's cache.
    pub fn find(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self { folder: model.into() });
        }
        let folder = fetch(model).with_context(|| format!("`{model}` is not a folder, and could not be fetched"))?;
        Ok(Self { folder })
    }

    pub fn config(&self) -> Result<Config> {
        let path = self.folder.join(CONFIG);
        let read = || parse_config(&fs::read(&path)?);
        read().with_context(|| format!("{} is not the configuration of a GPT-2 that can be trained", path.display()))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let path = self.folder.join(TOKENIZER);
        let encode = || Tokenizer::from_file(&path)?.with_truncation(None)?.encode(text, false);
        let encoding = encode().map_err(|error| anyhow!("{}: {error}", path.display()))?;
        Ok(encoding.get_ids().iter().map(|&id| id.into()).collect())
    }

    /// The trainable tensors. Older files also hold attention masks, and may leave out the prefix of the names.
    pub fn weights(&self) -> Result<Weights> {
        let mut stored = train::load(self.folder.join(WEIGHTS))?;
        stored.retain(|name, _| !name.ends_with(".attn.bias") && !name.ends_with(".attn.masked_bias"));
        ensure!(!stored.contains_key("lm_head.weight"), "{WEIGHTS} has an output layer that is not the embedding");
        let prefixed = |name: String| format!("transformer.{}", name.trim_start_matches("transformer."));
        Ok(stored.into_iter().map(|(name, tensor)| (prefixed(name), tensor)).collect())
    }

    /// Makes `out` a folder with this model's configuration and tokenizer, ready for [`save_weights`].
    pub fn prepare(&self, out: &Path) -> Result<()> {
        let copy = || -> Result<()> {
            fs::create_dir_all(out)?;
            ensure!(out.canonicalize()? != self.folder.canonicalize()?, "that would overwrite the model");
            for file in [CONFIG, TOKENIZER] {
                fs::write(out.join(file), fs::read(self.folder.join(file))?)?;
            }
            Ok(())
        };
        copy().with_context(|| format!("cannot save to {}", out.display()))
    }
}

pub fn save_weights(out: &Path, weights: &Weights) -> Result<()> {
    Ok(train::save_with_metadata(out.join(WEIGHTS), weights, &[("format", "pt")])?)
}

/// Refuses the settings that would make it another model than the one that is computed.
fn parse_config(text: &[u8]) -> Result<Config> {
    let settings: Value = serde_json::from_slice(text)?;
    let only = [
        ("model_type", json!("gpt2")),
        ("activation_function", json!("gelu_new")),
        ("add_cross_attention", json!(false)),
        ("tie_word_embeddings", json!(true)),
        ("pruned_heads", json!({})),
    ];
    for (name, value) in only {
        ensure!(settings.get(name).is_none_or(|found| *found == value), "`{name}` must be {value}");
    }
    Ok(serde_json::from_value(settings)?)
}

#[cfg(feature = "hub")]
fn fetch(model: &str) -> Result<PathBuf> {
    let (owner, name) = hf_hub::split_id(model);
    let repository = hf_hub::HFClientSync::new()?.model(owner, name);
    let mut folder = PathBuf::new();
    for file in [CONFIG, TOKENIZER, WEIGHTS] {
        eprintln!("fetching {file} of {model}");
        folder = repository.download_file().filename(file).send()?;
    }
    folder.pop();
    Ok(folder)
}

#[cfg(not(feature = "hub"))]
fn fetch(_: &str) -> Result<PathBuf> {
    Err(anyhow!("this build is without the feature `hub`"))
}
