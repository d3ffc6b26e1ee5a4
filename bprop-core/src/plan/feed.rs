//! Runs a separable kernel, such as a product or a gather, inside the fused group that reads its result.
//!
//! It makes one band of its result for each chunk of the group, which then finds that band in the cache.

use smallvec::SmallVec;

use super::fused::Fused;
use super::schedule::domain;
use super::tiles::Donation;
use super::{Block, Call, Origin, Statement};
use crate::primitive::Bound;
use crate::util::CollectCold;
use crate::value::{Array, Arrays, Layout};
use crate::{Abstract, Result, Shape, error};

/// The elements of a band, which with its group's own values fills a good part of the second-level cache.
const BAND: std::ops::RangeInclusive<usize> = 64 << 10..=128 << 10;
/// A product packs its other operand for each band, which so many rows make up for.
const FEWEST_ROWS: usize = 384;
/// A result of fewer bands stays in the cache anyway, and would leave threads idle.
const FEWEST_BANDS: usize = 8;

/// The positions along the first axis that make a band of such a result.
fn band_extent(shape: &Shape) -> Option<usize> {
    let (slice, row) = (shape.size().checked_div(*shape.first()?)?, shape[1..].last().map_or(1, |&row| row));
    let extent = (FEWEST_ROWS * row).max(*BAND.start()).div_ceil(slice.max(1));
    (BAND.contains(&(extent * slice)) && shape[0] / extent >= FEWEST_BANDS).then_some(extent)
}

impl Call {
    /// The position of its separable input, and the call on a band of that, if it gives that band of the result.
    pub(crate) fn on_band(&self, extent: usize) -> Option<(usize, Self)> {
        let (op, ([declared], [output])) = (self.op.as_ref(), (self.declaration.separable, &self.outputs[..])) else {
            return None;
        };
        let cut = op.inputs().nth(*declared).filter(|(_, tensors)| tensors.len() == 1)?.1.start;
        let is_plain = matches!(self.bound, Bound::Kernel(_))
            && self.adds.is_none()
            && !(self.declaration.effects || self.declaration.shape_depends_on_data)
            && self.inputs.iter().chain([output]).all(|meta| meta.layout == Layout::Dense);
        (is_plain && self.inputs[cut].shape.first()? == output.shape.first()?).then_some(())?;
        let band = |whole: &Abstract| whole.with_shape(whole.shape.with(0, extent));
        let (input, mut inputs) = (band(&self.inputs[cut]), Vec::from_iter(&self.inputs));
        inputs[cut] = &input;
        let call = Self::bind(op, &inputs, &[], self.scope.clone(), |_, _| Err(error!(General, "no kernel"))).ok()?;
        (call.outputs[..] == [band(output)]).then_some((cut, call))
    }
}

/// Some positions along the first axis.
pub(crate) fn band_of(array: &Array, first: usize, extent: usize) -> Result<Array> {
    let view = array.view().slice(0, first, extent, 1)?;
    array.viewed(view).ok_or_else(|| error!(General, "a band lies outside its tensor"))
}

pub(super) struct Feed {
    /// The position of the operand that is cut, among those of the kernel.
    cut: usize,
    extent: usize,
    /// For a whole band, and for the last.
    calls: [Call; 2],
    origin: Origin,
    /// Stands for the result among the inputs of the group.
    whole: Array,
}

/// An input of a group that a feed makes.
pub(super) struct FedInput {
    pub(super) feed: Feed,
    /// Its position among the inputs of the group.
    pub(super) position: usize,
    pub(super) is_kept: bool,
}

impl Fused {
    /// [`run`](Self::run), on the group's operands and then those of its feeds. Results that are kept come last.
    #[inline(never)]
    pub(super) fn run_fed(
        &self,
        fed: &[FedInput],
        operands: &[&Array],
        donations: &[Donation],
        results: &mut Arrays,
    ) -> Result<()> {
        let (own, mut rest) = operands.split_at(self.inputs.len());
        let (mut inputs, mut feedings) = (SmallVec::<[&Array; 8]>::from_slice(own), Vec::new());
        for FedInput { feed, position, is_kept } in fed {
            inputs[*position] = &feed.whole;
            feedings.push(feed.start(
                *position,
                rest.split_off(..feed.operand_count()).unwrap_or_default(),
                *is_kept,
            )?);
        }
        self.run(&inputs, &feedings, donations, results)?;
        feedings.into_iter().filter_map(|feeding| feeding.kept).for_each(|kept| results.push(kept));
        Ok(())
    }
}

/// A feed in one run.
pub(super) struct Feeding<'a> {
    feed: &'a Feed,
    /// The position of the result among the inputs of the group.
    input: usize,
    operands: Vec<Array>,
    /// Where the result is stored, if a later step reads it too.
    kept: Option<Array>,
}

impl Feed {
    pub(super) fn of(Statement { call, origin, .. }: &Statement) -> Option<Self> {
        let output = call.outputs.first().filter(|_| !call.declaration.separable.is_empty())?;
        let extent = band_extent(&output.shape)?;
        let ((cut, full), (_, last)) = (call.on_band(extent)?, call.on_band((output.shape[0] - 1) % extent + 1)?);
        let (calls, whole) = ([full, last], Array::zeros(output.clone()));
        Some(Self { cut, extent, calls, origin: *origin, whole })
    }

    /// The elements of a band.
    pub(super) fn size(&self) -> usize {
        self.calls[0].outputs[0].size()
    }

    fn operand_count(&self) -> usize {
        self.calls[0].inputs.len()
    }

    fn start(&self, input: usize, operands: &[&Array], is_kept: bool) -> Result<Feeding<'_>> {
        // A kernel would copy a strided operand for each band.
        let ready = |(at, &operand): (usize, &&Array)| {
            if at == self.cut { Ok(operand.clone()) } else { operand.to_contiguous() }
        };
        let operands = operands.iter().enumerate().map(ready).collect_cold::<Result<_>>()?;
        let kept = is_kept.then(|| Array::unfilled(self.whole.meta())).transpose()?;
        Ok(Feeding { feed: self, input, operands, kept })
    }
}

impl Feeding<'_> {
    /// An array like the whole result, of which only one band has memory.
    ///
    /// # Safety
    /// Nothing reads another band of it, and each band is asked for once.
    unsafe fn band(&self, index: usize) -> Result<Array> {
        let Feed { cut, extent, calls, origin, whole } = self.feed;
        let call = &calls[usize::from((index + 1) * extent > whole.meta().shape[0])];
        let part = band_of(&self.operands[*cut], index * extent, call.inputs[*cut].shape[0])?;
        let mut operands = SmallVec::<[&Array; 8]>::new();
        self.operands.iter().for_each(|operand| operands.push(operand));
        operands[*cut] = &part;
        let band = call.compute(&operands).map_err(|error| origin.blame(error))?[0].to_contiguous()?;
        let start = index * calls[0].outputs[0].bytes();
        // SAFETY: the caller's promise, and the band lies at `start` in the whole.
        unsafe {
            if let Some(kept) = &self.kept {
                band.data().copy_to_nonoverlapping(kept.data().add(start), band.meta().bytes());
            }
            Ok(band.window(whole.meta().clone(), band.data().wrapping_sub(start)))
        }
    }
}

/// Runs `body` on the inputs of a group, with one band of each of its feeds.
///
/// # Safety
/// As for [`Feeding::band`].
pub(super) unsafe fn with_bands(
    feeds: &[Feeding<'_>],
    index: usize,
    inputs: &[&Array],
    body: &dyn Fn(&[&Array]) -> Result<()>,
) -> Result<()> {
    let Some((feeding, others)) = feeds.split_first() else { return body(inputs) };
    // SAFETY: the caller's promise.
    let (band, mut inputs) = (unsafe { feeding.band(index) }?, SmallVec::<[&Array; 8]>::from_slice(inputs));
    inputs[feeding.input] = &band;
    // SAFETY: as above.
    unsafe { with_bands(others, index, &inputs, body) }
}

/// Moves each kernel that can feed the first group to read its result to the front of that group.
pub(super) fn with_feeds(block: &Block, mut groups: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let mut first_readers: Vec<Option<usize>> = vec![None; block.register_count()];
    for at in (0..groups.len()).rev() {
        let statement = &block.statements[groups[at][0]];
        if let Some(reader) = first_readers.get(statement.first as usize).copied().flatten()
            && let Some(feed) = Feed::of(statement)
            && can_take(block, &groups[reader], &feed)
        {
            let kernel = groups[at].remove(0);
            groups[reader].insert(0, kernel);
        }
        // A kernel that has moved still counts as a reader here, so no feed waits for another.
        let reader = domain(&statement.call).map(|_| at);
        let members = groups[at].iter().map(|&index| &block.statements[index]).chain([statement]);
        members.flat_map(|member| &member.inputs).for_each(|&reg| first_readers[reg as usize] = reader);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Whether a group walks over the elements of the result, and has no sum too large to keep one of for each band.
fn can_take(block: &Block, group: &[usize], feed: &Feed) -> bool {
    let members = || group.iter().map(|&index| &block.statements[index]);
    // A sum that the group itself reads is complete with its row.
    let is_large_sum = |sum: &Statement| {
        matches!(&sum.call.bound, Bound::Sum(kept, _) if 8 * kept.size() > feed.size())
            && !members().any(|reader| reader.inputs.contains(&sum.first))
    };
    members().find_map(|member| domain(&member.call)) == Some(&feed.whole.meta().shape) && !members().any(is_large_sum)
}
