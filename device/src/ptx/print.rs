//! Printing from a kernel, through `vprintf`.

use core::ffi::CStr;

/// Prints with a C format string. The host shows the text when the kernel ends.
///
/// The format takes `%d %i %u %o %x %X %c` (with `l` or `ll` for 64 bits), `%f %e %g %a`, `%p` and `%%`,
/// with flags, width and precision. Each argument, a number, `bool` or pointer, is cast to what its
/// conversion reads.
///
/// ```
/// use warplock_device::ptx;
///
/// ptx::print!("thread %u has %.1f%%\n", ptx::thread_rank(), 12.5);
/// ```
///
/// Any other conversion, or a wrong number of arguments, is a compile error.
///
/// ```compile_fail,E0080
/// warplock_device::ptx::print!("%s\n", 1);
/// ```
/// ```compile_fail,E0080
/// warplock_device::ptx::print!("%u and %u\n", 1);
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __print {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::ptx::__private::print(
            &const { $crate::ptx::__private::Format::parse(concat!($format, "\0")) },
            [$($crate::ptx::__private::Argument::from($argument)),*],
        )
    };
}

/// A value to print, as either kind of conversion would read it.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    integer: u64,
    float: f64,
}

macro_rules! arguments {
    ($($T:ty $(as $Signed:ty)?),*) => {$(
        impl From<$T> for Argument {
            #[inline(always)]
            #[allow(clippy::cast_lossless, reason = "lossless only for some of the types")]
            fn from(value: $T) -> Self {
                Self { integer: value $(as $Signed)? as u64, float: value as f64 }
            }
        }
    )*};
}
arguments!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32 as i64, f64 as i64);

impl From<bool> for Argument {
    #[inline(always)]
    fn from(value: bool) -> Self {
        u8::from(value).into()
    }
}

impl<T> From<*const T> for Argument {
    #[inline(always)]
    fn from(value: *const T) -> Self {
        value.addr().into()
    }
}

impl<T> From<*mut T> for Argument {
    #[inline(always)]
    fn from(value: *mut T) -> Self {
        value.addr().into()
    }
}

/// What a conversion reads.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Int,
    Long,
    Double,
}

/// A format string with exactly `N` conversions, none of which follows a pointer.
#[derive(Clone, Copy, Debug)]
pub struct Format<const N: usize> {
    text: &'static CStr,
    /// Each conversion, and where it ends in the text.
    conversions: [(Kind, usize); N],
}

impl<const N: usize> Format<N> {
    /// Checks a format string that ends in a nul.
    ///
    /// # Panics
    ///
    /// If it is not such a format.
    pub const fn parse(format: &'static str) -> Self {
        assert!(N <= 32, "`print!` takes at most 32 arguments");
        let Ok(text) = CStr::from_bytes_with_nul(format.as_bytes()) else {
            panic!("the format of `print!` cannot contain a nul");
        };
        let mut conversions = [(Kind::Int, 0); N];
        let mut count = 0;
        let mut rest = text.to_bytes();
        loop {
            rest = match rest {
                [] => break,
                [b'%', b'%', tail @ ..] => tail,
                [b'%', tail @ ..] => {
                    assert!(count < N, "`print!` has fewer arguments than conversions");
                    let (kind, tail) = conversion(tail);
                    conversions[count] = (kind, text.count_bytes() - tail.len());
                    count += 1;
                    tail
                }
                [_, tail @ ..] => tail,
            };
        }
        assert!(count == N, "`print!` has more arguments than conversions, which look like `%u`");
        Self { text, conversions }
    }
}

/// Reads the conversion after a `%`, and returns what follows it.
const fn conversion(mut text: &[u8]) -> (Kind, &[u8]) {
    while let [b'#' | b' ' | b'+' | b'-' | b'.' | b'0'..=b'9', tail @ ..] = text {
        text = tail;
    }
    let (integer, text) = match text {
        [b'l', b'l', tail @ ..] | [b'l', tail @ ..] => (Kind::Long, tail),
        _ => (Kind::Int, text),
    };
    match (integer, text) {
        (_, [b'd' | b'i' | b'u' | b'o' | b'x' | b'X', tail @ ..])
        | (Kind::Int, [b'c', tail @ ..]) => (integer, tail),
        (Kind::Int, [b'f' | b'e' | b'g' | b'a', tail @ ..]) => (Kind::Double, tail),
        (Kind::Int, [b'p', tail @ ..]) => (Kind::Long, tail),
        _ => panic!("`print!` takes only %d %i %u %o %x %X %c %f %e %g %a %p and %%"),
    }
}

/// Prints `arguments` in `format`.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub fn print<const N: usize>(format: &Format<N>, arguments: [Argument; N]) {
    // `vprintf` reads each argument at the next offset that is aligned for it.
    let mut buffer = [0u64; N];
    let mut word = 0usize;
    // A counted loop over a constant, so that it unrolls and folds away.
    for (index, argument) in arguments.iter().enumerate() {
        let (bits, words) = match format.conversions[index].0 {
            Kind::Int => (argument.integer & 0xffff_ffff, 1),
            Kind::Long => (argument.integer, 2),
            Kind::Double => (argument.float.to_bits(), 2),
        };
        word = word.next_multiple_of(words);
        buffer[word / 2] |= bits << (word % 2 * 32);
        word += words;
    }
    // SAFETY: the buffer holds what each conversion reads, and none follows a pointer.
    unsafe { core::arch::nvptx::vprintf(format.text.as_ptr().cast(), buffer.as_ptr().cast()) };
}

/// Prints `arguments` in `format`.
#[cfg(not(target_arch = "nvptx64"))]
pub fn print<const N: usize>(format: &Format<N>, arguments: [Argument; N]) {
    std::print!("{}", render(format, arguments));
}

/// Formats one conversion at a time with the C library, which cannot be given a list.
#[cfg(not(target_arch = "nvptx64"))]
fn render<const N: usize>(format: &Format<N>, arguments: [Argument; N]) -> std::string::String {
    use core::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn snprintf(buffer: *mut u8, size: usize, format: *const c_char, ...) -> c_int;
    }

    let text = format.text.to_bytes();
    let tail = ((Kind::Int, text.len()), Argument::from(0));
    let (mut rendered, mut start) = (std::vec::Vec::new(), 0);
    for ((kind, end), Argument { integer, float }) in
        format.conversions.into_iter().zip(arguments).chain([tail])
    {
        let piece = [&text[start..end], b"\0"].concat();
        // SAFETY: the piece ends in a nul, and has at most one conversion, which reads this kind.
        let write = |to: &mut [u8]| unsafe {
            match kind {
                Kind::Int => {
                    snprintf(to.as_mut_ptr(), to.len(), piece.as_ptr().cast(), integer as u32)
                }
                Kind::Long => snprintf(to.as_mut_ptr(), to.len(), piece.as_ptr().cast(), integer),
                Kind::Double => snprintf(to.as_mut_ptr(), to.len(), piece.as_ptr().cast(), float),
            }
        };
        let length = usize::try_from(write(&mut [])).unwrap_or(0);
        let mut buffer = std::vec![0; length + 1];
        write(&mut buffer);
        rendered.extend_from_slice(&buffer[..length]);
        start = end;
    }
    std::string::String::from_utf8_lossy(&rendered).into_owned()
}

#[cfg(test)]
mod tests {
    use super::{Format, render};

    #[test]
    fn arguments_are_cast_to_what_their_conversions_read() {
        let format = Format::parse("%d|%03u|%llx|%.1f|%d|%c|100%%\0");
        let arguments =
            [(-1i8).into(), 7u64.into(), (1u64 << 40).into(), 2.into(), (-2.5).into(), b'x'.into()];
        assert_eq!(render(&format, arguments), "-1|007|10000000000|2.0|-2|x|100%");
    }
}
