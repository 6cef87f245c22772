//! The memory behind a collection, and how the host finds it.

#![allow(unreachable_pub, reason = "the trait seals a public one, and must not be nameable")]

use core::marker::PhantomData;
#[cfg(not(target_arch = "nvptx64"))]
use {
    bytemuck::Zeroable,
    core::alloc::Layout,
    std::{alloc, vec::Vec},
};

/// An owned header and array, which begin as zero bytes and whose contents are never dropped.
///
/// Nothing in a region points into one, so copying its bytes moves it between the host and the GPU.
/// The handle itself never changes while it is shared, which lets a kernel keep it in registers.
#[derive(Debug)]
#[repr(C)]
pub struct Region<Header, Item> {
    start: *mut u8,
    len: u32,
    contents: PhantomData<*mut Contents<Header, Item>>,
}

#[repr(C)]
struct Contents<Header, Item> {
    header: Header,
    items: [Item; 0],
}

// SAFETY: it owns its contents, as a box does.
unsafe impl<Header: Send, Item: Send> Send for Region<Header, Item> {}
// SAFETY: it only lends shared references to its contents.
unsafe impl<Header: Sync, Item: Sync> Sync for Region<Header, Item> {}

impl<Header, Item> Region<Header, Item> {
    #[inline(always)]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline(always)]
    pub(super) fn header(&self) -> &Header {
        // SAFETY: the region begins with a header.
        unsafe { &*self.start().cast() }
    }

    pub(super) fn header_mut(&mut self) -> &mut Header {
        // SAFETY: the region begins with a header, which it owns.
        unsafe { &mut *self.start.cast() }
    }

    /// # Safety
    ///
    /// `index` is below [`len`](Self::len).
    #[inline(always)]
    pub(super) unsafe fn item(&self, index: u32) -> &Item {
        debug_assert!(index < self.len);
        // SAFETY: there are `len` items.
        unsafe { &*self.first_item().add(index as usize) }
    }

    pub(super) fn items_mut(&mut self) -> &mut [Item] {
        // SAFETY: there are `len` items, which the region owns.
        unsafe { core::slice::from_raw_parts_mut(self.first_item(), self.len as usize) }
    }

    #[inline(always)]
    pub(super) fn first_item(&self) -> *mut Item {
        // SAFETY: the items follow the header in one allocation.
        unsafe { self.start().add(core::mem::offset_of!(Contents<Header, Item>, items)).cast() }
    }

    #[inline(always)]
    fn start(&self) -> *mut u8 {
        // SAFETY: the host allocated it.
        unsafe { crate::ptx::assume_global(self.start) }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl<Header, Item> Region<Header, Item> {
    pub(super) fn zeroed(len: u32) -> Self
    where
        Header: Zeroable,
        Item: Zeroable,
    {
        let layout = Self::layout(len);
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        Self { start, len, contents: PhantomData }
    }

    pub(super) fn allocation(&mut self) -> Allocation<'_> {
        Allocation { layout: Self::layout(self.len), start: &mut self.start }
    }

    fn layout(len: u32) -> Layout {
        const {
            assert!(size_of::<Item>() < 1 << 30, "an element must be smaller than 1 GiB");
            assert!(align_of::<Item>() <= 256, "GPU memory is aligned to only 256 bytes");
        }
        let size = size_of::<Contents<Header, Item>>() + len as usize * size_of::<Item>();
        Layout::from_size_align(size.max(1), align_of::<Contents<Header, Item>>())
            .expect("2^32 items of under 2^30 bytes fit an address")
    }
}

impl<Header, Item> Drop for Region<Header, Item> {
    /// On the GPU the memory is the host's to free.
    fn drop(&mut self) {
        #[cfg(not(target_arch = "nvptx64"))]
        // SAFETY: the global allocator gave it, with this layout.
        unsafe {
            alloc::dealloc(self.start, Self::layout(self.len));
        }
    }
}

/// Memory that a collection has from the global allocator. For `warplock-gpu`, and not public API.
#[cfg(not(target_arch = "nvptx64"))]
#[derive(Debug)]
#[doc(hidden)]
pub struct Allocation<'a> {
    /// The collection's only pointer to it.
    pub start: &'a mut *mut u8,
    pub layout: Layout,
}

/// A collection that `warplock-gpu` can move to the GPU and back.
#[cfg(not(target_arch = "nvptx64"))]
pub trait Collection: Sealed {
    /// All the memory that it owns, always in the same order. None of it is read.
    ///
    /// # Safety
    ///
    /// Where the collection is next used or dropped, each pointer leads to a copy of its bytes. On the
    /// host that copy is from the global allocator.
    #[doc(hidden)]
    unsafe fn allocations(&mut self) -> Vec<Allocation<'_>>;
}

#[cfg(not(target_arch = "nvptx64"))]
pub trait Sealed {}

/// Implements [`Collection`] for a type whose memory is that of some regions, or of a collection within it.
macro_rules! collection {
    (<$($T:ident),*> $Type:ty { $(regions: $($region:ident),+;)? $(inner: $inner:ident;)? }) => {
        #[cfg(not(target_arch = "nvptx64"))]
        const _: () = {
            use $crate::collections::region::{Allocation, Collection, Sealed};

            impl<$($T),*> Sealed for $Type {}

            impl<$($T),*> Collection for $Type {
                unsafe fn allocations(&mut self) -> std::vec::Vec<Allocation<'_>> {
                    [
                        $(std::vec![$(self.$region.allocation()),+],)?
                        // SAFETY: the caller's promise covers it.
                        $(unsafe { self.$inner.allocations() },)?
                    ]
                    .into_iter()
                    .flatten()
                    .collect()
                }
            }
        };
    };
}
pub(super) use collection;
