//! A concrete value: immutable, shared, and strided.

use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use ndarray::{ArrayView, Axis, Dimension, ShapeBuilder, StrideShape};
use smallvec::SmallVec;

use super::buffer::{Buffer, reserved};
use super::scratch::PoolBox;
use super::view::Strides;
use super::{Abstract, DType, DTypeExt, Element, Layout, Shape, Storable, View, Walk, with_element};
use crate::cpu::parallel;
use crate::util::lock;
use crate::{Result, ensure, error};

pub(crate) mod bytes;
pub(crate) mod foreign;
pub(super) mod header;
mod routed;

use header::Header;
pub(crate) use routed::{Routed, Stretch};

/// Elements in one piece of a threaded copy.
const PIECE: usize = 1 << 16;

type Shared = Arc<dyn Any + Send + Sync>;

/// The data of a tensor, as `array_kernel` sees it: dense or sparse, a parameter or a token. Cloning copies no elements.
#[derive(Clone)]
pub struct Array(Header);

/// The results of one call.
pub type Arrays = SmallVec<[Array; 3]>;

/// Keeps an array's address from passing to another, and its elements from changing, but not its memory in use.
pub(crate) struct Witness(#[expect(dead_code, reason = "it only has to exist")] Weak<Inner>);

struct Inner {
    meta: Abstract,
    storage: Storage,
}

enum Storage {
    /// A few elements, which need no second allocation.
    Inline(UnsafeCell<[u64; 4]>),
    Pooled(Buffer),
    /// Memory that something else keeps alive: another array, or a user's `Vec`. No strides means contiguous.
    Borrowed {
        first: *const u8,
        strides: Option<Strides>,
        owner: Shared,
    },
    /// All zeros, in no memory. A symbolic zero also absorbs what it is multiplied by, NaN included.
    Zeros {
        symbolic: bool,
    },
    Residual(OnceLock<Shared>),
    Parameter(Mutex<Array>),
    /// The dense arrays that [`Part`](super::Part) lists, or the rows of a stack.
    Sparse(Vec<Array>),
    Routed(PoolBox<Routed>),
}

// SAFETY: the elements are plain data, and are written only while their maker alone holds the array.
unsafe impl Send for Inner {}
// SAFETY: as above.
unsafe impl Sync for Inner {}

static ZERO: [u64; 2] = [0; 2];

impl Array {
    #[inline]
    fn new(meta: Abstract, storage: Storage) -> Self {
        // SAFETY: this writes a whole value.
        Self(unsafe { Header::filled(|place| place.write(Inner { meta, storage })) })
    }

    /// A contiguous array of arbitrary values, for its maker to fill.
    #[inline(always)]
    pub(crate) fn unfilled(meta: &Abstract) -> Result<Self> {
        let bytes = meta.bytes();
        if meta.layout == Layout::Dense && bytes <= size_of::<[u64; 4]>() {
            return Ok(Self::inline(meta));
        }
        let storage = match meta.layout {
            Layout::Residual => Storage::Residual(OnceLock::new()),
            Layout::Sparse(_) | Layout::Stack => return Err(error!(Type, "a kernel cannot make {meta}")),
            _ => Storage::Pooled(Buffer::new(bytes)?),
        };
        Ok(Self::new(meta.clone(), storage))
    }

    /// Writes each part in its place, since a copy of what has just been written stalls the processor.
    #[inline(always)]
    fn inline(meta: &Abstract) -> Self {
        // SAFETY: both fields are written.
        Self(unsafe {
            Header::filled(|place| {
                meta.clone_to(&raw mut (*place).meta);
                (&raw mut (*place).storage).write(const { Storage::Inline(UnsafeCell::new([0; 4])) });
            })
        })
    }

    /// Zeros, in no memory.
    pub fn zeros(meta: Abstract) -> Self {
        Self::new(meta, Storage::Zeros { symbolic: false })
    }

    pub(crate) fn symbolic_zeros(meta: Abstract) -> Self {
        Self::new(meta, Storage::Zeros { symbolic: true })
    }

    pub(crate) fn scalar<T: Storable>(value: T) -> Self {
        let mut words = [0u64; 4];
        // SAFETY: an element is no larger than two words, and no more aligned than one.
        unsafe { words.as_mut_ptr().cast::<T>().write(value) };
        Self::new(Abstract::new(T::STORED_AS, []), Storage::Inline(UnsafeCell::new(words)))
    }

    /// A dense array that takes over `data`, in row-major order.
    pub fn from_vec<T: Storable>(shape: Shape, mut data: Vec<T>) -> Result<Self> {
        let meta = Abstract::new(T::STORED_AS, shape);
        meta.require_within_limit()?;
        ensure!(meta.size() == data.len(), Value, "{} values do not fill shape {:?}", data.len(), meta.shape);
        let first = data.as_mut_ptr().cast_const().cast();
        Ok(Self::new(meta, Storage::Borrowed { first, strides: None, owner: Arc::new(data) }))
    }

    /// Takes over the memory of an `ndarray` array, whatever its strides.
    pub(crate) fn from_ndarray<T: Storable, D: Dimension + 'static>(mut array: ndarray::Array<T, D>) -> Self {
        let first = array.as_mut_ptr().cast_const().cast();
        let owner = Arc::new(array);
        let strides = (!owner.is_standard_layout()).then(|| owner.strides().into());
        Self::new(Abstract::new(T::STORED_AS, owner.shape()), Storage::Borrowed { first, strides, owner })
    }

    pub(crate) fn parameter(value: Self) -> Self {
        Self::new(Abstract { layout: Layout::Parameter, ..value.meta().clone() }, Storage::Parameter(Mutex::new(value)))
    }

    /// The parts must be those that `meta` describes.
    pub(super) fn sparse(meta: Abstract, parts: Vec<Self>) -> Self {
        Self::new(meta, Storage::Sparse(parts))
    }

    /// The slices of a dense array along its first axis, as a stack.
    pub(crate) fn into_stack(self) -> Self {
        let row = self.meta().with_shape(&self.meta().shape[1..]);
        Self::sparse(Abstract { layout: Layout::Stack, ..row }, vec![self])
    }

    /// The opposite of [`into_stack`](Self::into_stack). A stack of zeros has no length, and so no rows.
    pub(crate) fn stacked_rows(&self) -> Option<&Self> {
        self.parts().first()
    }

    pub(super) fn parts(&self) -> &[Self] {
        if let Storage::Sparse(parts) = &self.0.storage { parts } else { &[] }
    }

    pub(crate) fn is_stored_as_zeros(&self) -> bool {
        matches!(self.0.storage, Storage::Zeros { .. })
    }

    /// Its dtype and shape, and how it is stored.
    #[inline]
    pub fn meta(&self) -> &Abstract {
        &self.0.meta
    }

    #[inline]
    pub(crate) fn is_symbolic_zero(&self) -> bool {
        matches!(self.0.storage, Storage::Zeros { symbolic: true })
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        match &self.0.storage {
            Storage::Borrowed { strides, .. } => strides.is_none(),
            Storage::Zeros { .. } => self.meta().size() <= 1,
            Storage::Routed(_) => false,
            _ => true,
        }
    }

    /// Whether every element is known to be zero without reading more than a few.
    pub(crate) fn is_all_zeros(&self) -> bool {
        let is_small_zeros =
            || self.meta().size() <= 64 && self.to_numbers().is_ok_and(|all| all.iter().all(|&x| x == 0.0));
        self.is_stored_as_zeros() || is_small_zeros()
    }

    /// Whether this is the only handle to its contiguous elements, so that its owner may overwrite them.
    #[inline]
    pub(crate) fn is_exclusive(&self) -> bool {
        self.0.is_only() && matches!(self.0.storage, Storage::Inline(_) | Storage::Pooled(_))
    }

    #[inline]
    pub(crate) fn as_exclusive_slice<T: Storable>(&mut self) -> Option<&mut [T]> {
        // SAFETY: the array holds exactly these elements, and nothing else can reach them.
        (self.is_exclusive() && self.meta().dtype == T::STORED_AS)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.data().cast(), self.meta().size()) })
    }

    /// The elements, to be overwritten. They are copied first if anything else can reach them.
    pub(super) fn make_mut<T: Storable>(&mut self) -> Result<&mut [T]> {
        self.require::<T>()?;
        let owns_loan = Arc::get_mut(&mut self.0).is_some_and(|inner| {
            matches!(&mut inner.storage, Storage::Borrowed { strides: None, owner, .. }
                if Arc::strong_count(owner) == 1 && !owner.is::<foreign::Loan>())
        });
        // This comes after both counts were read, for its fence.
        if !self.is_exclusive() && !owns_loan {
            *self = self.copy()?;
        }
        // SAFETY: the array holds exactly these elements, and nothing else can reach them or their owner.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.data().cast(), self.meta().size()) })
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn witness(&self) -> Witness {
        Witness(Arc::downgrade(&self.0))
    }

    /// The first element of a dense array.
    #[inline]
    pub(crate) fn data(&self) -> *mut u8 {
        match &self.0.storage {
            Storage::Inline(words) => words.get().cast(),
            Storage::Pooled(buffer) => buffer.data(),
            Storage::Borrowed { first, .. } => first.cast_mut(),
            _ => (&raw const ZERO).cast_mut().cast(),
        }
    }

    pub(crate) fn view(&self) -> View {
        let mut view = View::contiguous(&self.meta().shape);
        match &self.0.storage {
            Storage::Borrowed { strides: Some(strides), .. } => view.strides.copy_from_slice(strides),
            Storage::Zeros { .. } | Storage::Routed(_) => view.strides.fill(0),
            _ => {}
        }
        view
    }

    /// The elements that `view` describes, or nothing if it reaches outside this array's memory.
    pub(crate) fn viewed(&self, view: View) -> Option<Self> {
        let meta = self.meta().with_shape(&view.shape);
        if meta.size() == 0 || matches!(self.0.storage, Storage::Zeros { .. }) {
            return Some(Self::zeros(meta));
        }
        if !view.lies_within(&self.view()) {
            return None;
        }
        let first = self.data().wrapping_offset(view.offset * meta.dtype.size() as isize);
        let strides = (!view.is_contiguous()).then_some(view.strides);
        Some(Self::new(meta, Storage::Borrowed { first, strides, owner: self.owner() }))
    }

    /// A dense array over a part of this one's memory.
    ///
    /// # Safety
    /// This array is contiguous, and holds the elements of `meta` from `first` on.
    pub(crate) unsafe fn window(&self, meta: Abstract, first: *const u8) -> Self {
        Self::new(meta, Storage::Borrowed { first, strides: None, owner: self.owner() })
    }

    /// What keeps the elements alive.
    fn owner(&self) -> Shared {
        match &self.0.storage {
            Storage::Borrowed { owner, .. } => owner.clone(),
            _ => Arc::<Inner>::clone(&self.0),
        }
    }

    /// The elements that `view` would describe if this array were contiguous, or nothing if that takes a copy.
    pub(crate) fn rearranged(&self, view: &View) -> Option<Self> {
        self.viewed(if self.is_contiguous() { view.clone() } else { view.through(&self.walk(&self.meta().shape))? })
    }

    /// Walks this array's elements, broadcast to `domain`.
    pub(crate) fn walk(&self, domain: &Shape) -> Walk {
        match &self.0.storage {
            Storage::Borrowed { strides: Some(strides), .. } => Walk::new(domain, &self.meta().shape, strides),
            Storage::Zeros { .. } | Storage::Routed(_) => Walk::evenly(domain.size(), 0),
            _ if self.meta().size() == 1 => Walk::evenly(domain.size(), 0),
            _ if self.meta().size() == domain.size() => Walk::evenly(domain.size(), 1),
            _ => Walk::new(domain, &self.meta().shape, &self.view().strides),
        }
    }

    /// This array, or a contiguous copy of it.
    #[inline]
    pub(crate) fn to_contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copy() }
    }

    /// These integers as a contiguous array of `i64`.
    pub(crate) fn to_indices(&self) -> Result<Self> {
        match self.meta().dtype == DType::I64 {
            true => Ok(self.to_contiguous()?.into_ordinary()),
            false => Self::from_vec(self.meta().shape.clone(), self.to_vec_of::<i64>()?),
        }
    }

    pub(crate) fn copy(&self) -> Result<Self> {
        let copy = Self::unfilled(self.meta())?;
        // SAFETY: the copy is fresh, and has this array's dtype and size.
        unsafe { self.copy_to(copy.data()) };
        Ok(copy)
    }

    /// # Safety
    /// This array is dense, and `target` is initialised memory for its elements, which nothing else uses.
    pub(crate) unsafe fn copy_to(&self, target: *mut u8) {
        let (meta, target) = (self.meta(), AtomicPtr::new(target));
        let (walk, size) = (self.walk(&meta.shape), meta.size());
        parallel((0..size).step_by(PIECE), |start| {
            // SAFETY: the walk is this array's own, and each piece fills its own part of the target.
            unsafe {
                let target = target.load(Ordering::Relaxed).add(start * meta.dtype.size());
                match self.as_routed() {
                    Some(routed) => routed.gather(meta.dtype.size(), start, PIECE.min(size - start), target),
                    None => walk.gather(meta.dtype, self.data(), start, PIECE.min(size - start), target),
                }
            }
        });
    }

    fn require<T: Storable>(&self) -> Result<()> {
        let meta = self.meta();
        meta.require_dense("this value")?;
        ensure!(meta.dtype == T::STORED_AS, Type, "cannot read {meta} as {}", T::STORED_AS);
        Ok(())
    }

    /// The elements of a contiguous dense array of `T`.
    #[inline]
    pub fn as_slice<T: Storable>(&self) -> Option<&[T]> {
        let meta = self.meta();
        // SAFETY: such an array holds exactly these elements, and nobody writes to a shared one.
        (meta.dtype == T::STORED_AS && meta.layout == Layout::Dense && self.is_contiguous())
            .then(|| unsafe { std::slice::from_raw_parts(self.data().cast(), meta.size()) })
    }

    pub(crate) fn to_vec<T: Storable>(&self) -> Result<Vec<T>> {
        self.require::<T>()?;
        let mut elements = reserved(self.meta().size())?;
        match self.as_slice() {
            Some(own) => elements.extend_from_slice(own),
            None => {
                elements.resize(self.meta().size(), T::default());
                // SAFETY: the array is dense, and the vector has its dtype and size.
                unsafe { self.copy_to(elements.as_mut_ptr().cast()) };
            }
        }
        Ok(elements)
    }

    /// The elements of a dense array that is not complex, converted.
    pub fn to_vec_of<U: Element>(&self) -> Result<Vec<U>> {
        ensure!(!self.meta().dtype.is_complex(), Type, "cannot read {} as {}", self.meta(), U::DTYPE);
        self.to_parts()
    }

    /// The real numbers in a dense array: two for each complex element.
    pub(crate) fn to_numbers(&self) -> Result<Vec<f64>> {
        self.to_parts()
    }

    fn to_parts<U: Element>(&self) -> Result<Vec<U>> {
        self.meta().require_dense("this value")?;
        let (source, mut parts) =
            (self.to_contiguous()?, reserved(self.meta().size() * self.meta().dtype.part_count())?);
        with_element!(self.meta().dtype, T => {
            let elements = source.as_slice::<T>().unwrap_or_default().iter().map(|x| x.to_parts::<U>());
            match const { matches!(T::STORED_AS, DType::C64 | DType::C128) } {
                true => parts.extend(elements.flatten()),
                false => parts.extend(elements.map(|[real, _]| real)),
            }
        });
        Ok(parts)
    }

    /// The opposite of [`to_numbers`](Self::to_numbers), which rounds.
    pub(crate) fn from_numbers(dtype: DType, shape: &Shape, numbers: &[f64]) -> Result<Self> {
        let (meta, count) = (Abstract::new(dtype, shape), dtype.part_count());
        meta.require_within_limit()?;
        ensure!(meta.size() * count == numbers.len(), Value, "{} numbers do not fill {meta}", numbers.len());
        let array = Self::unfilled(&meta)?;
        with_element!(dtype, T => {
            for (at, parts) in numbers.chunks_exact(count).enumerate() {
                // SAFETY: the array is fresh, and has an element of this type for each chunk.
                unsafe { array.data().cast::<T>().add(at).write(T::from_numbers(parts[0], parts[count - 1])) };
            }
        });
        Ok(array)
    }

    pub(crate) fn as_ndarray<T: Storable, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        self.require::<T>()?;
        let view = self.view();
        if self.meta().size() == 0 {
            return ArrayView::from_shape(dimension::<D>(&view.shape)?, &[]).map_err(crate::Error::caused_by);
        }
        let (shape, lowest) = from_lowest::<D>(&view)?;
        // SAFETY: these are the array's own elements, which nobody writes to while it is shared.
        let mut array = unsafe { ArrayView::from_shape_ptr(shape, self.data().cast::<T>().wrapping_offset(lowest)) };
        (0..view.strides.len()).filter(|&axis| view.strides[axis] < 0).for_each(|axis| array.invert_axis(Axis(axis)));
        Ok(array)
    }

    pub(crate) fn residual(&self) -> Option<&OnceLock<Shared>> {
        if let Storage::Residual(slot) = &self.0.storage { Some(slot) } else { None }
    }

    pub(super) fn contents(&self) -> Result<MutexGuard<'_, Self>> {
        let Storage::Parameter(cell) = &self.0.storage else {
            return Err(error!(Type, "{} is not a parameter", self.meta()));
        };
        Ok(lock(cell))
    }

    /// What a parameter holds.
    pub fn load(&self) -> Result<Self> {
        Ok(self.contents()?.clone())
    }

    /// Replaces what a parameter holds by a dense array of that dtype and shape, and returns that.
    pub fn store(&self, value: &Self) -> Result<Self> {
        let mut held = self.contents()?;
        ensure!(value.meta() == held.meta(), Value, "cannot store {} in a parameter of {}", value.meta(), held.meta());
        *held = value.clone().into_ordinary();
        Ok(held.clone())
    }

    /// Turns a symbolic zero into the zeros that arithmetic knows.
    #[inline]
    pub(crate) fn into_ordinary(self) -> Self {
        if self.is_symbolic_zero() { Self::zeros(self.meta().clone()) } else { self }
    }
}

/// A view with positive strides, and the offset of its lowest element. `ndarray` starts so, and then turns axes round.
#[inline(never)]
fn from_lowest<D: Dimension>(view: &View) -> Result<(StrideShape<D>, isize)> {
    let extents = dimension::<D>(&view.shape)?;
    let (mut lowest, mut steps) = (0, extents.clone());
    for (axis, &stride) in view.strides.iter().enumerate() {
        lowest += stride.min(0) * (extents[axis] as isize - 1);
        steps[axis] = stride.unsigned_abs();
    }
    Ok((extents.strides(steps), lowest))
}

/// A shape as the dimension type of an `ndarray` view.
#[inline(never)]
pub(crate) fn dimension<D: Dimension>(shape: &Shape) -> Result<D> {
    let rank = D::NDIM.unwrap_or(shape.len());
    ensure!(rank == shape.len(), Value, "expected {rank} axes, found shape {shape:?}");
    let mut extents = D::zeros(rank);
    shape.iter().enumerate().for_each(|(axis, &extent)| extents[axis] = extent);
    Ok(extents)
}
