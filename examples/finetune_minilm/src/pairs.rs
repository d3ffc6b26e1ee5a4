//! Pairs of sentences, and their batches.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use bprop::v2::prelude::{RandomPermutationExt, Tensor};
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

const MOST_TOKENS: usize = 128;

pub type Pair<'a> = [&'a str; 2];
pub type Inputs = BTreeMap<String, Tensor>;

/// One pair a line, with a tab between its sentences. Empty lines, and those that start with `#` and have no tab, are
/// left out.
pub fn parse(text: &str) -> Result<Vec<Pair<'_>>> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let lines = lines.filter(|(line, _)| !line.trim().is_empty() && (!line.starts_with('#') || line.contains('\t')));
    lines
        .map(|(line, number)| {
            let pair = Pair::try_from(Vec::from_iter(line.trim().split('\t')));
            pair.ok().with_context(|| format!("line {number} is not two sentences with a tab between"))
        })
        .collect()
}

/// The pairs in an order that only `seed` decides, so a resumed run finds its batches again.
pub fn shuffled<'a>(pairs: &[Pair<'a>], seed: usize) -> Result<Vec<Pair<'a>>> {
    let order = Tensor::from([0, seed as i64]).random_permutation(pairs.len()).to_vec::<i64>()?;
    Ok(order.into_iter().map(|position| pairs[position as usize]).collect())
}

pub struct Batcher {
    tokenizer: Tokenizer,
    /// The inputs that the model has.
    names: Vec<String>,
}

impl Batcher {
    pub fn new(mut tokenizer: Tokenizer, names: &[String]) -> Result<Self> {
        ensure!(names.iter().any(|name| name == "attention_mask"), "the model has no input `attention_mask`");
        // Each length is compiled once, so there should be few.
        let own = tokenizer.get_padding().cloned().unwrap_or_default();
        let padding = PaddingParams { strategy: PaddingParams::default().strategy, pad_to_multiple_of: Some(8), ..own };
        let truncation = TruncationParams { max_length: MOST_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(Some(padding)).with_truncation(Some(truncation)).map_err(|error| anyhow!(error))?;
        Ok(Self { tokenizer, names: names.to_vec() })
    }

    /// The model's inputs for all the first sentences, and for all the second ones.
    pub fn batch(&self, pairs: &[Pair<'_>]) -> Result<[Inputs; 2]> {
        let [first, second] = [0, 1].map(|side| self.inputs(pairs.iter().map(|pair| pair[side]).collect()));
        Ok([first?, second?])
    }

    fn inputs(&self, sentences: Vec<&str>) -> Result<Inputs> {
        let rows = self.tokenizer.encode_batch(sentences, true).map_err(|error| anyhow!(error))?;
        let input = |name: &String| {
            let of = match name.as_str() {
                "input_ids" => Encoding::get_ids,
                "attention_mask" => Encoding::get_attention_mask,
                "token_type_ids" => Encoding::get_type_ids,
                _ => return Err(anyhow!("the model has the unknown input `{name}`")),
            };
            let numbers = rows.iter().flat_map(of).map(|&number| i64::from(number));
            Ok((name.clone(), Tensor::from_vec([rows.len(), rows[0].len()], numbers.collect())))
        };
        self.names.iter().map(input).collect()
    }
}
