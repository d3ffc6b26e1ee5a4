//! Chooses vector instructions at run time, so that one binary is fast on every machine.
//!
//! Loops are plain Rust, compiled once for each instruction set. Results do not depend on the choice.

use std::sync::LazyLock;

/// An instruction set that loops are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isa {
    /// What the target always has: NEON on AArch64, SSE2 on x86-64.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// Declares a function once for each x86-64 instruction set.
#[cfg(target_arch = "x86_64")]
macro_rules! for_x86 {
    (fn $avx2:ident, $avx512:ident $($rest:tt)*) => {
        #[target_feature(enable = "avx2,fma")]
        unsafe fn $avx2 $($rest)*

        #[target_feature(enable = "avx2,fma,avx512f,avx512vl,avx512dq,avx512bw")]
        unsafe fn $avx512 $($rest)*
    };
}
#[cfg(target_arch = "x86_64")]
pub(crate) use for_x86;

#[cfg(target_arch = "x86_64")]
for_x86!(fn with_avx2, with_avx512<R>(body: impl FnOnce() -> R) -> R { body() });

// Few x86-64 machines lack AVX2.
#[cfg_attr(target_arch = "x86_64", cold)]
#[inline(never)]
fn with_baseline<R>(body: impl FnOnce() -> R) -> R {
    body()
}

impl Isa {
    /// The sets that this machine has, the widest last. Nothing else makes an `Isa`.
    pub(crate) fn available() -> Vec<Self> {
        #[allow(unused_mut, reason = "only x86-64 has a choice")]
        let mut found = vec![Self::Baseline];
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                found.push(Self::Avx2);
                if has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw") {
                    found.push(Self::Avx512);
                }
            }
        }
        found
    }

    pub(crate) fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| Isa::available().pop().unwrap_or(Isa::Baseline));
        *BEST
    }

    #[inline(always)]
    pub(crate) fn run<R>(self, body: impl FnOnce() -> R) -> R {
        match self {
            Self::Baseline => with_baseline(body),
            // SAFETY: `available` found these instructions on this machine.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { with_avx2(body) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => unsafe { with_avx512(body) },
        }
    }
}

/// Runs `body` compiled for the widest vector instructions of this machine.
///
/// Only inlined code is affected: mark the closure, and the functions that it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorize<R>(body: impl FnOnce() -> R) -> R {
    Isa::best().run(body)
}
