//! Scopes, and the qualifiers that a scope and an ordering become. See "Memory Consistency Model".

pub(crate) use sealed::Level;

/// The threads among which an operation is atomic and ordered.
///
/// Two threads synchronise only if each is inside the scope that the other named.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a scope of this target: `System` needs sm_60, and `Cluster` needs sm_90",
    label = "not a scope of this target",
    note = "`Block` and `Device` work on every target"
)]
pub trait Scope:
    sealed::Sealed + Copy + Default + core::fmt::Debug + Send + Sync + 'static
{
}

/// The threads of one block: `.cta`. Below `sm_60` its atomics widen to [`Device`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Block;

/// The threads of one cluster of blocks: `.cluster`. It needs `sm_90`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cluster;

/// The threads of one GPU: `.gpu`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Device;

/// The threads of every GPU and of the host: `.sys`. It needs `sm_60`.
#[derive(Clone, Copy, Debug, Default)]
pub struct System;

impl Scope for Block {}
#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_90"))]
impl Scope for Cluster {}
impl Scope for Device {}
#[cfg(any(not(target_arch = "nvptx64"), target_feature = "sm_60"))]
impl Scope for System {}

/// A scope that reaches other blocks.
#[diagnostic::on_unimplemented(
    message = "the scope `{Self}` does not reach other blocks",
    note = "name `Cluster` or `Device`; a `Barrier<Block>` or `Latch<Block>` is a `#[shared(count = N)]` parameter of a kernel"
)]
#[allow(unreachable_pub, reason = "it bounds public items, and must not be nameable")]
pub trait WiderThanBlock {}

impl WiderThanBlock for Cluster {}
impl WiderThanBlock for Device {}
impl WiderThanBlock for System {}

#[allow(unreachable_pub, reason = "seals `Scope`")]
mod sealed {
    #[derive(Clone, Copy, Debug)]
    pub enum Level {
        Block,
        Cluster,
        Device,
        System,
    }

    pub trait Sealed {
        const LEVEL: Level;

        /// Whether some threads of the same launch are outside it.
        const IS_NARROW: bool = matches!(Self::LEVEL, Level::Block | Level::Cluster);
    }

    macro_rules! levels {
        ($($scope:ident)*) => {$(
            impl Sealed for super::$scope {
                const LEVEL: Level = Level::$scope;
            }
        )*};
    }
    levels!(Block Cluster Device System);
}

/// Emits `$head`, the qualifier of the scope `$S`, and `$tail`.
#[cfg(all(target_arch = "nvptx64", target_feature = "sm_60"))]
macro_rules! scoped {
    ($S:ty, [$($head:expr),+] [$($tail:expr),+] $($operands:tt)*) => {
        match const { <$S>::LEVEL } {
            $crate::ptx::scope::Level::Block => emit!([$($head),+, ".cta", $($tail),+] $($operands)*),
            $crate::ptx::scope::Level::Cluster => emit!([$($head),+, ".cluster", $($tail),+] $($operands)*),
            $crate::ptx::scope::Level::Device => emit!([$($head),+, ".gpu", $($tail),+] $($operands)*),
            $crate::ptx::scope::Level::System => emit!([$($head),+, ".sys", $($tail),+] $($operands)*),
        }
    };
}

/// Emits `$head` and `$tail`: an instruction with no qualifier has device scope.
#[cfg(all(target_arch = "nvptx64", not(target_feature = "sm_60")))]
macro_rules! scoped {
    ($S:ty, [$($head:expr),+] [$($tail:expr),+] $($operands:tt)*) => {
        emit!([$($head),+, $($tail),+] $($operands)*)
    };
}

/// As `scoped!`, with the qualifier of `$order` before the scope. The list names the orderings that
/// the instruction has besides `Relaxed`.
#[cfg(all(target_arch = "nvptx64", target_feature = "sm_70"))]
macro_rules! ordered {
    ($order:expr, [$($name:ident)*], $S:ty, [$head:expr] $($rest:tt)*) => {
        ordered!(@match $order, [$($name)*], $S, $head, {$($rest)*})
    };
    (@match $order:expr, [$($name:ident)*], $S:ty, $head:expr, $rest:tt) => {
        match $order {
            $(core::sync::atomic::Ordering::$name => ordered!(@emit $S, $head, ordered!($name), $rest),)*
            _ => ordered!(@emit $S, $head, ".relaxed", $rest),
        }
    };
    (@emit $S:ty, $head:expr, $qualifier:expr, {$($rest:tt)*}) => {
        scoped!($S, [$head, $qualifier] $($rest)*)
    };
    (Acquire) => { ".acquire" };
    (Release) => { ".release" };
    (AcqRel) => { ".acq_rel" };
}

/// As `scoped!`: a legacy instruction has no ordering, and `fence::around` has supplied it.
#[cfg(all(target_arch = "nvptx64", not(target_feature = "sm_70")))]
macro_rules! ordered {
    ($order:expr, [$($name:ident)*], $($rest:tt)*) => {{
        let _ = $order;
        scoped!($($rest)*)
    }};
}
