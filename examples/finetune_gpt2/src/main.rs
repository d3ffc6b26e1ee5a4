//! Fine-tunes a published GPT-2 on a text, and saves a model that `transformers` loads.

mod model;
mod pretrained;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bprop::prelude::{Tensor, jit, value_and_grad_with};
use bprop::train::{self, Adam};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use model::Weights;
use pretrained::{Pretrained, save_weights};

/// Fine-tunes GPT-2 with Adam, and without dropout
#[derive(Parser)]
struct Options {
    /// A model on Hugging Face, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// A file of UTF-8 text to train on [default: a short built-in text]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// The folder for the fine-tuned model
    #[arg(long, value_name = "FOLDER", default_value = "finetuned")]
    out: PathBuf,
    /// The number of updates
    #[arg(long, default_value = "20")]
    steps: NonZeroUsize,
    /// The passages in one step
    #[arg(long, default_value = "4")]
    batch: NonZeroUsize,
    /// The tokens that are predicted in each passage
    #[arg(long, default_value = "64")]
    length: NonZeroUsize,
    /// The learning rate
    #[arg(long, default_value_t = 5e-5)]
    rate: f64,
    /// Also write the tokens, loss and gradients of the first step to this safetensors file
    #[arg(long, value_name = "FILE")]
    first_step: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (steps, batch, length) = (options.steps.get(), options.batch.get(), options.length.get());
    let text = match &options.text {
        Some(path) => fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => include_str!("../text.txt").into(),
    };
    let pretrained = Pretrained::find(&options.model)?;
    let (config, tokens) = (pretrained.config()?, pretrained.encode(text.trim_start_matches('\u{feff}'))?);
    ensure!(length <= config.n_positions, "`--length` can be at most {} for this model", config.n_positions);
    ensure!(length < tokens.len(), "the text has {} tokens; `--length` must be less than that", tokens.len());
    let mut weights = pretrained.weights()?;
    pretrained.prepare(&options.out)?;

    let loss = |weights: &Weights, text: &Tensor| model::loss(weights, &config, text);
    let loss_and_gradients = jit(|(weights, text): &(Weights, Tensor)| value_and_grad_with(loss)(weights, text));
    let (mut adam, mut passages) = (Adam::new(options.rate), tokens.windows(length + 1).cycle().step_by(length));
    let progress =
        ProgressBar::new(steps as u64).with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?);
    let (mut losses, mut times) = (Vec::new(), Vec::<Duration>::new());
    for step in 0..steps {
        let text = Tensor::from_vec([batch, length + 1], passages.by_ref().take(batch).flatten().copied().collect());
        let start = Instant::now();
        let (loss, gradients) = loss_and_gradients(&(weights.clone(), text.clone()))?;
        adam.step(&mut weights, &gradients)?;
        times.push(start.elapsed());
        losses.push(loss.item::<f32>()?);
        if let (0, Some(path)) = (step, &options.first_step) {
            let gradients = gradients.iter().map(|(name, gradient)| (name.as_str(), gradient));
            train::save(path, gradients.chain([("tokens", &text), ("loss", &loss)]))?;
        }
        progress.set_message(format!("loss {:.3}", losses[step]));
        progress.inc(1);
    }
    progress.finish();

    save_weights(&options.out, &weights)?;
    times.sort();
    println!("saved to {}", options.out.display());
    println!("loss: {:.4} at first, {:.4} at last", losses[0], losses[steps - 1]);
    println!("median step: {} ms", times[steps / 2].as_millis());
    Ok(())
}
