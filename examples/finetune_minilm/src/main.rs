//! Fine-tunes a published sentence encoder, as ONNX, so that the two sentences of each pair lie close together.

mod pairs;

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bprop::v2::onnx::{self, Model};
use bprop::v2::prelude::*;
use bprop::v2::train::{self, Adam, Schedule};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use tokenizers::Tokenizer;

use pairs::{Batcher, Inputs, shuffled};

const MODEL: &str = "onnx/model.onnx";
const TOKENIZER: &str = "tokenizer.json";

/// Fine-tunes a sentence encoder on pairs. Stop it at any time: the same command goes on from the last checkpoint
#[derive(Parser)]
struct Options {
    /// A model on Hugging Face, or a folder with onnx/model.onnx and tokenizer.json
    #[arg(long, default_value = "Xenova/all-MiniLM-L6-v2")]
    model: String,
    /// UTF-8 lines of two sentences with a tab between; a sixth is held out [default: built-in, model-written ones]
    #[arg(long, value_name = "FILE")]
    pairs: Option<PathBuf>,
    /// The folder for the checkpoint and the fine-tuned model
    #[arg(long, value_name = "FOLDER", default_value = "finetuned-minilm")]
    out: PathBuf,
    /// How many batches to train on
    #[arg(long, default_value = "60")]
    steps: NonZeroUsize,
    /// The pairs in a batch, which are each other's counterexamples
    #[arg(long, default_value = "16")]
    batch: NonZeroUsize,
    /// The learning rate at the end of the warm-up
    #[arg(long, default_value_t = 1e-4)]
    rate: f64,
    /// The steps between checkpoints
    #[arg(long, value_name = "STEPS", default_value = "20")]
    save_every: NonZeroUsize,
}

type Params = BTreeMap<String, Tensor>;

/// All that a run needs to go on.
#[derive(Tree)]
struct State {
    params: Params,
    adam: Adam,
    steps_done: Tensor,
    /// A hash of the pairs and the settings, so that one run never goes on from another's checkpoint.
    run: Tensor,
}

/// The mean of each sentence's token vectors, at length 1.
fn embeddings(model: &Model, params: &Params, inputs: &Inputs) -> bprop::Result<Tensor> {
    let tokens = &model.call(params, inputs)?[&model.outputs()[0]];
    let sums = (tokens * inputs["attention_mask"].cast(tokens.dtype()).expand_dims(-1)).sum_over(1);
    Ok(&sums / sums.norm(1).expand_dims(1))
}

/// The cross-entropy of picking each first sentence's own partner among all the second ones.
fn loss(model: &Model, params: &Params, [first, second]: &[Inputs; 2]) -> bprop::Result<Tensor> {
    let cosines = embeddings(model, params, first)?.matmul(embeddings(model, params, second)?.t());
    Ok((20.0 * &cosines).cross_entropy(Tensor::arange(DType::I64, 0, cosines.meta()?.shape()[0] as i64, 1)))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (steps, batch, out) = (options.steps.get(), options.batch.get(), &options.out);
    let source = options.pairs.as_deref().unwrap_or(Path::new("the built-in pairs"));
    let text = options.pairs.as_ref().map_or(Ok(include_str!("../pairs.tsv").into()), fs::read_to_string);
    let text = text.with_context(|| format!("cannot read {}", source.display()))?;
    let all = shuffled(&pairs::parse(&text).with_context(|| source.display().to_string())?, 0)?;
    let (held_out, seen) = all.split_at(all.len() / 6);
    ensure!(held_out.len() > 1 && (2..=seen.len()).contains(&batch), "{} pairs make no batches of {batch}", all.len());

    let folder = find(&options.model)?;
    let model = onnx::load(folder.join(MODEL))?;
    let tokenizer = Tokenizer::from_file(folder.join(TOKENIZER)).map_err(|error| anyhow!("{TOKENIZER}: {error}"))?;
    let batcher = Batcher::new(tokenizer, model.inputs())?;
    fs::create_dir_all(out.join("onnx")).with_context(|| format!("cannot save to {}", out.display()))?;
    ensure!(out.canonicalize()? != folder.canonicalize()?, "`--out` would overwrite the model");

    let held_out_loss = |params: &Params| -> Result<f32> {
        let batches = held_out.chunks(2 * batch).map(|pairs| -> Result<f32> {
            Ok(loss(&model, params, &batcher.batch(pairs)?)?.item::<f32>()? * pairs.len() as f32)
        });
        Ok(batches.sum::<Result<f32>>()? / held_out.len() as f32)
    };
    println!("held-out loss before: {:.4}", held_out_loss(model.params())?);

    let mut run = DefaultHasher::new();
    (&all, &options.model, steps, batch, options.rate.to_bits()).hash(&mut run);
    let checkpoint = out.join("checkpoint.safetensors");
    let mut state = resumed(&checkpoint, model.params(), run.finish() as i64)?;
    let first = state.steps_done.item::<i64>()? as usize;

    let gradients = jit(|(params, batch): &(Params, [Inputs; 2])| {
        let (loss, gradients) = value_and_grad(|params| loss(&model, params, batch))(params)?;
        Ok((loss, train::clip_by_norm(&gradients, 1.0)?.0))
    });
    let (schedule, per_epoch) =
        (Schedule::cosine(options.rate, 0.0, steps).with_warmup(steps / 10), seen.len() / batch);
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?;
    let progress = ProgressBar::new(steps as u64).with_style(style).with_position(first as u64);
    for step in first..steps {
        let pairs = &shuffled(seen, 1 + step / per_epoch)?[step % per_epoch * batch..][..batch];
        let (loss, gradients) = gradients(&(state.params.clone(), batcher.batch(pairs)?))?;
        state.adam.set_rate(schedule.rate(step));
        state.adam.step(&mut state.params, &gradients)?;
        state.steps_done = Tensor::scalar(step as i64 + 1);
        if (step + 1) % options.save_every == 0 || step + 1 == steps {
            train::save_tree(&checkpoint, &state)?;
        }
        progress.set_message(format!("loss {:.3}", loss.item::<f32>()?));
        progress.inc(1);
    }
    progress.finish();

    println!("held-out loss after: {:.4}", held_out_loss(&state.params)?);
    model.save(out.join(MODEL), &state.params)?;
    fs::write(out.join(TOKENIZER), fs::read(folder.join(TOKENIZER))?)?;
    println!("saved to {}", out.join(MODEL).display());
    Ok(())
}

/// The state in the checkpoint, or a new one if there is none.
fn resumed(checkpoint: &Path, params: &Params, run: i64) -> Result<State> {
    let adam = Adam::new(0.0).with_weight_decay(0.01).with_state_for(params);
    let fresh = State { params: params.clone(), adam, steps_done: Tensor::scalar(0i64), run: Tensor::scalar(run) };
    if !checkpoint.try_exists()? {
        return Ok(fresh);
    }
    let state = train::load_tree(checkpoint, &fresh)?;
    let advice = "remove it, or choose another `--out`";
    ensure!(state.run.item::<i64>()? == run, "{} is of other pairs or settings; {advice}", checkpoint.display());
    println!("resuming after step {}", state.steps_done);
    Ok(state)
}

/// A folder, or else the place in the hub's cache to which the model of that name is fetched.
fn find(model: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    #[cfg(not(feature = "hub"))]
    return Err(anyhow!("`{model}` is not a folder, and this build is without the feature `hub`"));
    #[cfg(feature = "hub")]
    {
        let ((owner, name), hub) = (hf_hub::split_id(model), hf_hub::HFClientSync::new()?);
        let fetch = |file| hub.model(owner, name).download_file().filename(file).send();
        eprintln!("fetching {model}");
        let tokenizer = fetch(MODEL).and_then(|_| fetch(TOKENIZER));
        Ok(tokenizer
            .with_context(|| format!("`{model}` is not a folder, and could not be fetched"))?
            .with_file_name(""))
    }
}
