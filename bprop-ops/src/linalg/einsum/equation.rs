//! Reads the equation of an `Einsum`.

use crate::prelude::*;

/// A letter by its place in ASCII order, or an axis under `...`, counted from the right and after the letters.
pub(super) type Label = usize;
/// A bit for each label.
pub(super) type Labels = u128;

const LETTERS: usize = 52;
const LABELS: usize = Labels::BITS as usize;

pub(super) fn set_of(labels: &[Label]) -> Labels {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

/// A label for each axis of each input and of the result.
pub(super) struct Equation {
    pub(super) inputs: Vec<Vec<Label>>,
    pub(super) output: Vec<Label>,
    /// For each label, after broadcasting.
    pub(super) extents: Vec<usize>,
}

fn name(label: Label) -> String {
    ('A'..='Z').chain('a'..='z').nth(label).map_or("...".into(), String::from)
}

/// The labels of a term, whose dots stand for `dots(letters)` axes.
fn labels_of(term: &str, dots: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let letters = |part: &str| -> Result<Vec<Label>> {
        let label = |letter| ('A'..='Z').chain('a'..='z').position(|known| known == letter);
        let unknown = || error!(Value, "the term \"{term}\" may hold only letters and one \"...\"");
        part.chars().map(|letter| label(letter).ok_or_else(unknown)).collect()
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let (before, after) = (letters(before)?, letters(after)?);
    let count = dots(before.len() + after.len());
    ensure!(LETTERS + count <= LABELS, Value, "\"...\" stands for more than {} axes", LABELS - LETTERS);
    Ok([before, (LETTERS..LETTERS + count).rev().collect(), after].concat())
}

impl Equation {
    pub(super) fn parse(text: &str, shapes: &[Shape]) -> Result<Self> {
        let text = text.replace(' ', "");
        let (terms, result) = text.split_once("->").map_or((&text[..], None), |(terms, result)| (terms, Some(result)));
        let count = terms.split(',').count();
        ensure!(count == shapes.len(), Value, "\"{text}\" has {count} terms for {} tensors", shapes.len());
        let (mut inputs, mut extents, mut uses) = (Vec::new(), vec![1; LABELS], [0; LABELS]);
        for (term, shape) in terms.split(',').zip(shapes) {
            let labels = labels_of(term, |letters| shape.len().saturating_sub(letters))?;
            ensure!(labels.len() == shape.len(), Value, "the term \"{term}\" does not describe shape {shape:?}");
            for (axis, (&label, &extent)) in labels.iter().zip(&shape[..]).enumerate() {
                let is_square = (0..axis).all(|other| labels[other] != label || shape[other] == extent);
                ensure!(is_square, Value, "the axes \"{}\" of shape {shape:?} have no diagonal", name(label));
                let known = extents[label];
                let broadcasts = known == extent || known == 1 || extent == 1;
                ensure!(broadcasts, Value, "\"{}\" has the extents {known} and {extent}", name(label));
                (extents[label], uses[label]) = (if extent == 1 { known } else { extent }, uses[label] + 1);
            }
            inputs.push(labels);
        }
        let dots = (LETTERS..LABELS).filter(|&label| uses[label] > 0);
        let output = match result {
            Some(term) => labels_of(term, |_| dots.count())?,
            None => dots.rev().chain((0..LETTERS).filter(|&label| uses[label] == 1)).collect(),
        };
        for (axis, &label) in output.iter().enumerate() {
            ensure!(uses[label] > 0, Value, "the result names \"{}\", which no input has", name(label));
            ensure!(!output[..axis].contains(&label), Value, "the result names \"{}\" twice", name(label));
        }
        Ok(Self { inputs, output, extents })
    }
}
