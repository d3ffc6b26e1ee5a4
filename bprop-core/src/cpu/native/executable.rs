//! Memory that holds machine code. It is never writable and executable at once.

use super::Assembler;

pub(crate) struct Executable(#[cfg(unix)] memmap2::Mmap);

#[cfg(unix)]
impl Executable {
    /// Nothing if the system refuses.
    pub(crate) fn new(code: &Assembler) -> Option<Self> {
        let mut memory = memmap2::MmapMut::map_anon(code.bytes().len()).ok()?;
        memory.copy_from_slice(code.bytes());
        memory.make_exec().ok().map(Self)
    }

    pub(crate) fn at(&self, position: usize) -> *const u8 {
        self.0[position..].as_ptr()
    }
}

#[cfg(not(unix))]
impl Executable {
    pub(crate) fn new(_: &Assembler) -> Option<Self> {
        None
    }

    pub(crate) fn at(&self, _: usize) -> *const u8 {
        std::ptr::null()
    }
}
