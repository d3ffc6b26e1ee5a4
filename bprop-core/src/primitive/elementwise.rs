//! Turns a function of single elements into a vector loop over tiles.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::{Action, Word};
use crate::cpu::{Isa, vectorize};
use crate::{DType, Storable};

/// The most inputs and outputs of an element-wise primitive, in all.
pub(crate) const MAX_OPERANDS: usize = 9;

/// The elements of each of several outputs that are computed at a time.
const BLOCK: usize = 32;

/// An element-wise or row-wise primitive for fixed dtypes.
pub(crate) trait TileLoop: Send + Sync {
    /// Computes `count` elements, which are whole rows for a row-wise one.
    ///
    /// `slots` are the places in `table` of the inputs' tiles, and then of the outputs'.
    ///
    /// # Safety
    /// Those tiles hold `count` elements of the right dtypes, and an output's overlaps no other.
    unsafe fn run(&self, table: &[*mut u8], slots: &[u32; MAX_OPERANDS], count: usize);

    /// The action and the data of a [`Word`] that computes `count` elements, if there is a quicker way than `run`.
    fn word(&self, _count: usize) -> Option<(Action, *const ())> {
        None
    }
}

/// A tuple of one element of each input, or of each output.
pub trait Operands: 'static {
    const DTYPES: &'static [DType];
    type Tiles: Copy;

    fn tiles(table: &[*mut u8], slots: &[u32]) -> Self::Tiles;

    fn in_frame(frame: *mut u8, offsets: &[i32]) -> Self::Tiles;

    /// # Safety
    /// Every tile holds more than `index` elements.
    unsafe fn load(tiles: Self::Tiles, index: usize) -> Self;

    /// A few elements of each member.
    type Block: Default;

    fn put(self, block: &mut Self::Block, index: usize);

    /// Copies the first `count` elements of a block to the tiles, from `start`.
    ///
    /// # Safety
    /// The tiles have room for them, and may be written.
    unsafe fn store(block: &Self::Block, tiles: Self::Tiles, start: usize, count: usize);
}

macro_rules! operands {
    ($(($($T:ident $at:tt),*))*) => {$(
        impl<$($T: Storable),*> Operands for ($($T,)*) {
            const DTYPES: &'static [DType] = &[$($T::STORED_AS),*];
            type Tiles = ($(*const $T,)*);

            #[inline(always)]
            fn tiles(table: &[*mut u8], slots: &[u32]) -> Self::Tiles {
                ($(table[slots[$at] as usize].cast_const().cast::<$T>(),)*)
            }

            #[inline(always)]
            fn in_frame(frame: *mut u8, offsets: &[i32]) -> Self::Tiles {
                ($(frame.wrapping_offset(offsets[$at] as isize).cast_const().cast::<$T>(),)*)
            }

            #[inline(always)]
            unsafe fn load(tiles: Self::Tiles, index: usize) -> Self {
                // SAFETY: the caller's promise.
                unsafe { ($(*tiles.$at.add(index),)*) }
            }

            type Block = ($([$T; BLOCK],)*);

            #[inline(always)]
            fn put(self, block: &mut Self::Block, index: usize) {
                $(block.$at[index] = self.$at;)*
            }

            #[inline(always)]
            unsafe fn store(block: &Self::Block, tiles: Self::Tiles, start: usize, count: usize) {
                // SAFETY: the caller's promise.
                unsafe { $(tiles.$at.cast_mut().add(start).copy_from_nonoverlapping(block.$at.as_ptr(), count);)* }
            }
        }
    )*};
}
operands!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

/// # Safety
/// The tiles are as long as `out`.
#[inline(always)]
unsafe fn fill<A: Operands, R>(function: &impl Fn(A) -> R, tiles: A::Tiles, out: &mut [MaybeUninit<R>]) {
    for (index, slot) in out.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        slot.write(function(unsafe { A::load(tiles, index) }));
    }
}

// `out` is a parameter of the compiled function, which tells the compiler that it overlaps nothing.
#[cfg(target_arch = "x86_64")]
crate::cpu::for_x86!(
    fn fill_avx2, fill_avx512<A: Operands, R>(function: &impl Fn(A) -> R, tiles: A::Tiles, out: &mut [MaybeUninit<R>]) {
        // SAFETY: the promise that `fill` asks for is passed on.
        unsafe { fill(function, tiles, out) }
    }
);

#[cfg_attr(target_arch = "x86_64", cold)]
#[inline(never)]
unsafe fn fill_baseline<A: Operands, R>(function: &impl Fn(A) -> R, tiles: A::Tiles, out: &mut [MaybeUninit<R>]) {
    // SAFETY: the promise that `fill` asks for is passed on.
    unsafe { fill(function, tiles, out) }
}

/// One of the `fill` functions, whose first argument is the address of its element function.
type Fill<A, R> = unsafe fn(*const (), <A as Operands>::Tiles, &mut [MaybeUninit<R>]);
type TypedFill<F, A, R> = unsafe fn(&F, <A as Operands>::Tiles, &mut [MaybeUninit<R>]);

/// It does not know the type of its function, so all the primitives with these dtypes share its code.
struct Loop<A: Operands, R> {
    function: Box<dyn Send + Sync>,
    fill: Fill<A, R>,
    /// Computes one element, if this machine has the instructions that it is compiled for.
    scalar_word: Option<Action>,
}

/// The operands of a word in a frame.
///
/// # Safety
/// `word` is valid.
#[inline(always)]
unsafe fn operands_of<A: Operands>(word: *const Word, frame: *mut u8) -> (A::Tiles, *mut u8) {
    // SAFETY: the caller's promise.
    let at = unsafe { &(*word).at };
    (A::in_frame(frame, at), frame.wrapping_offset(at[A::DTYPES.len()] as isize))
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
unsafe extern "C-unwind" fn scalar_word<A: Operands, R, F: Fn(A) -> R>(
    word: *const Word,
    frame: *mut u8,
    state: *mut (),
) -> *const Word {
    // SAFETY: the promise of whoever runs a word. The data of this one is the function.
    unsafe {
        let ((tiles, out), function) = (operands_of::<A>(word, frame), &*(*word).data.cast::<F>());
        out.cast::<R>().write(function(A::load(tiles, 0)));
        Word::chain(word, frame, state)
    }
}

/// The code of one element function.
struct Compiled<A: Operands, R> {
    /// In the order of [`Isa`].
    fills: [Fill<A, R>; if cfg!(target_arch = "x86_64") { 3 } else { 1 }],
    scalar_word: Option<Action>,
}

impl<A: Operands, R> Compiled<A, R> {
    const fn of<F: Fn(A) -> R>() -> Self {
        let fills: [TypedFill<F, A, R>; _] = [
            fill_baseline::<A, R>,
            #[cfg(target_arch = "x86_64")]
            fill_avx2::<A, R>,
            #[cfg(target_arch = "x86_64")]
            fill_avx512::<A, R>,
        ];
        // SAFETY: a reference is passed as its address is.
        let fills = unsafe { std::mem::transmute::<[TypedFill<F, A, R>; _], [Fill<A, R>; _]>(fills) };
        Self { fills, scalar_word: if A::DTYPES.len() < 5 { Some(scalar_word::<A, R, F>) } else { None } }
    }
}

impl<A: Operands, R: Storable> Loop<A, R> {
    /// `compiled` is the code of `function`.
    fn new(function: Box<dyn Send + Sync>, compiled: &Compiled<A, R>, isa: Isa) -> Self {
        let has_word = isa != Isa::Baseline || !cfg!(target_arch = "x86_64");
        Self { function, fill: compiled.fills[isa as usize], scalar_word: compiled.scalar_word.filter(|_| has_word) }
    }

    fn address(&self) -> *const () {
        std::ptr::from_ref(&*self.function).cast()
    }

    /// # Safety
    /// The tiles hold `count` elements, and `out` overlaps none of them.
    #[inline(always)]
    unsafe fn fill(&self, tiles: A::Tiles, out: *mut u8, count: usize) {
        // SAFETY: the caller vouches for the tiles, and an `Isa` exists only if this machine has its instructions.
        unsafe { (self.fill)(self.address(), tiles, std::slice::from_raw_parts_mut(out.cast(), count)) }
    }

    unsafe extern "C-unwind" fn vector_word(word: *const Word, frame: *mut u8, _: *mut ()) -> *const Word {
        // SAFETY: the promise of whoever runs a word. The data of this one is the loop.
        unsafe {
            let (tiles, out) = operands_of::<A>(word, frame);
            (*(*word).data.cast::<Self>()).fill(tiles, out, (*word).count as usize);
            word.add(1)
        }
    }
}

impl<A: Operands, R: Storable> TileLoop for Loop<A, R> {
    unsafe fn run(&self, table: &[*mut u8], slots: &[u32; MAX_OPERANDS], count: usize) {
        // SAFETY: the caller vouches for the tiles.
        unsafe { self.fill(A::tiles(table, slots), table[slots[A::DTYPES.len()] as usize], count) }
    }

    fn word(&self, count: usize) -> Option<(Action, *const ())> {
        match self.scalar_word {
            _ if const { A::DTYPES.len() >= 5 } => None,
            Some(scalar_word) if count == 1 => Some((scalar_word, self.address())),
            _ => Some((Self::vector_word, std::ptr::from_ref(self).cast())),
        }
    }
}

#[inline(always)]
pub(crate) fn tile_loop<A: Operands, R: Storable, F: Fn(A) -> R + Send + Sync + 'static>(
    function: F,
) -> Box<dyn TileLoop> {
    #[inline(never)]
    fn boxed<A: Operands, R: Storable>(function: Box<dyn Send + Sync>, compiled: &Compiled<A, R>) -> Box<dyn TileLoop> {
        Box::new(Loop::new(function, compiled, Isa::best()))
    }
    boxed(Box::new(function), const { &Compiled::of::<F>() })
}

/// A loop with several outputs. They go through a local block, which the compiler knows to overlap nothing.
struct Several<A, F>(F, PhantomData<fn(A)>);

impl<A: Operands, R: Operands, F: Fn(A) -> R + Send + Sync> TileLoop for Several<A, F> {
    unsafe fn run(&self, table: &[*mut u8], slots: &[u32; MAX_OPERANDS], count: usize) {
        let (inputs, outputs) = (A::tiles(table, slots), R::tiles(table, &slots[A::DTYPES.len()..]));
        vectorize(
            #[inline(always)]
            || {
                let (mut block, whole) = (R::Block::default(), count / BLOCK * BLOCK);
                // SAFETY: the caller vouches for the tiles.
                unsafe {
                    for start in (0..whole).step_by(BLOCK) {
                        for index in 0..BLOCK {
                            self.0(A::load(inputs, start + index)).put(&mut block, index);
                        }
                        R::store(&block, outputs, start, BLOCK);
                    }
                    for index in 0..count % BLOCK {
                        self.0(A::load(inputs, whole + index)).put(&mut block, index);
                    }
                    R::store(&block, outputs, whole, count % BLOCK);
                }
            },
        );
    }
}

pub(super) fn loop_of_several<A: Operands, R: Operands>(
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> Box<dyn TileLoop> {
    Box::new(Several(function, PhantomData))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Real;

    fn loop_for<A: Operands, F: Fn(A) -> f32 + Send + Sync + 'static>(function: F, isa: Isa) -> Loop<A, f32> {
        Loop::new(Box::new(function), &Compiled::of::<F>(), isa)
    }

    #[test]
    fn every_vector_width_gives_the_scalar_result_on_every_tail() {
        let function = |(x, y): (f32, f32)| if x > y { Real::tanh(x) * y } else { Real::exp(y) };
        let [mut x, mut y] = [0.37, -0.91].map(|step| (0..150).map(|i| (i as f32 * step) % 3.0).collect::<Vec<_>>());
        let expected: Vec<f32> = x.iter().zip(&y).map(|(&x, &y)| function((x, y))).collect();
        for (isa, count) in Isa::available().into_iter().flat_map(|isa| (0..150).map(move |count| (isa, count))) {
            let mut out = vec![7.0f32; 150];
            let table = [&mut x, &mut y, &mut out].map(|tile| tile.as_mut_ptr().cast());
            // SAFETY: three separate tiles of 150 floats.
            unsafe { loop_for(function, isa).run(&table, &[0, 1, 2, 0, 0, 0, 0, 0, 0], count) };
            assert_eq!(out[..count], expected[..count], "{isa:?}");
            assert!(out[count..].iter().all(|&untouched| untouched == 7.0));
        }
    }
}
