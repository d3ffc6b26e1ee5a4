//! The unit of register code: a function, and the places of its operands in a frame of bytes.

/// Does the work of a word, and returns a later one to go on with. The last pointer is the state of the run.
pub(crate) type Action = unsafe extern "C-unwind" fn(*const Word, *mut u8, *mut ()) -> *const Word;

#[repr(C)]
pub(crate) struct Word {
    pub(crate) run: Action,
    /// The function of an element-wise primitive, or whatever else `run` expects.
    pub(crate) data: *const (),
    /// Where each input, and then the result, lies in the frame.
    pub(crate) at: [i32; 5],
    /// The elements of each of those.
    pub(crate) count: u32,
}

// SAFETY: `data` points to something that is `Send` and `Sync`, and that the code keeps alive.
unsafe impl Send for Word {}
// SAFETY: as above.
unsafe impl Sync for Word {}

impl Word {
    /// Runs the next word. In an optimised build this is a jump, and otherwise a call, so such chains must be short.
    ///
    /// # Safety
    /// `word` is not the last of its code, and the other two are those that it ran with.
    #[inline(always)]
    pub(crate) unsafe fn chain(word: *const Self, frame: *mut u8, state: *mut ()) -> *const Self {
        // SAFETY: the caller's promise.
        unsafe { ((*word.add(1)).run)(word.add(1), frame, state) }
    }
}
