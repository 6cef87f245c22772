//! Moving values between the lanes of a warp. See "shfl.sync".

use core::mem::MaybeUninit;

/// 32 bits of a value, which may include padding.
type Word = MaybeUninit<u32>;

/// Passes `value` through `instruction`, 32 bits at a time.
#[inline(always)]
fn by_words<T>(value: T, instruction: impl Fn(Word) -> Word) -> MaybeUninit<T> {
    #[repr(C)]
    struct WholeWords<T>(MaybeUninit<T>, [u32; 0]);

    let mut padded = WholeWords(MaybeUninit::new(value), []);
    let words = (&raw mut padded).cast::<Word>();
    let count = size_of::<WholeWords<T>>() / 4;
    // SAFETY: the word is inside `padded`, which is aligned for it and may hold any bytes.
    let pass = |index| unsafe {
        if index < count {
            *words.add(index) = instruction(*words.add(index));
        }
    };
    // Spelled out, so that the words of a scalar do not look like copies of one instruction.
    pass(0);
    pass(1);
    pass(2);
    pass(3);
    (4..count).for_each(pass);
    padded.0
}

macro_rules! shuffles {
    ($(
        $(#[$doc:meta])* $vis:vis $name:ident($lane:ident): $mode:literal, $clamp:literal, $source:expr, $absent:expr;
    )*) => {$(
        $(#[$doc])*
        /// It is one instruction per 32 bits.
        ///
        /// # Safety
        ///
        /// As for [`sync_warp`](super::sync_warp). A lane outside `mask` gives arbitrary bits, which
        /// must then be a valid `T`. The value must make sense in another thread, as an address on
        /// a thread's stack does not.
        #[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
        $vis unsafe fn $name<T: Copy>(mask: u32, value: T, $lane: u32) -> T {
            pin_lanes!();
            let moved = by_words(value, |word| { cfg_select! {
                target_arch = "nvptx64" => {
                    let result;
                    // SAFETY: the caller's promise is the instruction's.
                    unsafe {
                        emit!(["shfl.sync.", $mode, ".b32 {result}, {word}, {lane}, ", $clamp, ", {mask};"],
                            result = out(reg32) result, word = in(reg32) word, lane = in(reg32) $lane,
                            mask = in(reg32) mask);
                    }
                    result
                }
                _ => {
                    let source: fn(u32, u32) -> u32 = $source;
                    let source = source(super::lane_id(), $lane % super::WARP_SIZE);
                    let words = super::cpu::warp::exchange($mode, mask, word);
                    match source {
                        ..super::WARP_SIZE => words.of(source).unwrap_or_else(|| $absent(mask, source)),
                        _ => word,
                    }
                }
            }});
            // SAFETY: these are the bytes of some lane's `T`, or the caller allows any.
            unsafe { moved.assume_init() }
        }
    )*};
}

shuffles! {
    /// `shfl.sync.idx`: the `value` of lane `source`, modulo 32.
    pub shfl_idx(source): "idx", "31", |_, source| source, arbitrary;
    /// `shfl.sync.up`: the `value` of the lane `delta` below, or this lane's if there is none.
    pub shfl_up(delta): "up", "0", u32::wrapping_sub, arbitrary;
    /// `shfl.sync.down`: the `value` of the lane `delta` above, or this lane's if there is none.
    pub shfl_down(delta): "down", "31", |lane, delta| lane + delta, arbitrary;
    /// `shfl.sync.bfly`: the `value` of the lane whose number differs from this one's in `bits`.
    pub shfl_bfly(bits): "bfly", "31", |lane, bits| lane ^ bits, arbitrary;
    /// [`shfl_idx`] among lanes that the library has brought together, and that must all stay.
    pub(crate) shfl_in_team(source): "idx", "31", |_, source| source, deserted;
}

/// What the test bed reads from a lane that is not there.
#[cfg(not(target_arch = "nvptx64"))]
fn arbitrary(_mask: u32, _source: u32) -> Word {
    Word::new(0xdead_beef)
}

/// On a GPU a panic ends every lane. On the test bed it can be caught, and the rest must not go on without that lane.
#[cfg(not(target_arch = "nvptx64"))]
fn deserted(mask: u32, source: u32) -> Word {
    assert!(
        mask >> source & 1 == 0,
        "lane {source} has left lanes that depend on it: catch a closure's panic outside the launch"
    );
    arbitrary(mask, source)
}

/// [`shfl_in_team`] for a value that need not be `Copy`. At most one lane may go on to use the bytes as a `T`.
///
/// # Safety
///
/// As for [`sync_warp`](super::sync_warp).
#[cfg_attr(target_arch = "nvptx64", rustc_force_inline)]
pub(crate) unsafe fn shfl_bytes<T>(
    mask: u32,
    value: &MaybeUninit<T>,
    source: u32,
) -> MaybeUninit<T> {
    pin_lanes!();
    // SAFETY: a `MaybeUninit` may be copied and may hold any bytes, and the caller does the rest.
    unsafe {
        by_words(core::ptr::read(value), |word| shfl_in_team(mask, word, source)).assume_init()
    }
}
