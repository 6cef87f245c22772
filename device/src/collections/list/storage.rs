//! Where a list keeps its nodes.

#![allow(unreachable_pub, reason = "the trait seals a public one, and must not be nameable")]

use core::ptr::NonNull;

use crate::collections::{Full, Pool, node::Link, region::Region};
use crate::ptx;

/// Where a [`List`](super::List) keeps its nodes: a [`Pool`] or the [`Heap`].
pub trait Storage<T>: Nodes<T> {}

impl<T> Storage<T> for Pool<T> {}
impl<T> Storage<T> for Heap {}

/// The heap of in-kernel `malloc`, whose size the host sets before the first launch that uses it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Heap;

/// Each unsafe method needs a node of this storage, which holds a value and which the caller has to itself.
pub trait Nodes<T> {
    type Link: Copy;

    /// Where the list has the part of it that changes.
    type Home<Part>;

    fn part<Part>(home: &Self::Home<Part>) -> &Part;

    fn part_mut<Part>(home: &mut Self::Home<Part>) -> &mut Part;

    /// Makes a node with no successor.
    fn allocate(&self, value: T) -> Result<Self::Link, Full<T>>;

    /// Frees a node, and returns its value.
    unsafe fn free(&self, link: Self::Link) -> T;

    /// As [`free`](Self::free), when nothing will be allocated again.
    #[inline(always)]
    unsafe fn abandon(&self, link: Self::Link) -> T {
        // SAFETY: the caller's promise is the same.
        unsafe { self.free(link) }
    }

    unsafe fn value(&self, link: Self::Link) -> *mut T;

    unsafe fn next(&self, link: Self::Link) -> Option<Self::Link>;

    unsafe fn set_next(&self, link: Self::Link, next: Self::Link);
}

impl<T> Nodes<T> for Pool<T> {
    type Link = Link;

    /// Then no byte of the list itself changes, and a kernel keeps it in registers.
    type Home<Part> = Region<Part, ()>;

    #[inline(always)]
    fn part<Part>(home: &Region<Part, ()>) -> &Part {
        home.header()
    }

    fn part_mut<Part>(home: &mut Region<Part, ()>) -> &mut Part {
        home.header_mut()
    }

    #[inline(always)]
    fn allocate(&self, value: T) -> Result<Link, Full<T>> {
        let link = self.insert(value)?;
        // SAFETY: the link is of this pool, and no other thread has it.
        unsafe { self.node(link).set_next(None) };
        Ok(link)
    }

    #[inline(always)]
    unsafe fn free(&self, link: Link) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.remove(link) }
    }

    #[inline(always)]
    unsafe fn abandon(&self, link: Link) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.value(link).read() }
    }

    #[inline(always)]
    unsafe fn value(&self, link: Link) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { self.node(link) }.value()
    }

    #[inline(always)]
    unsafe fn next(&self, link: Link) -> Option<Link> {
        // SAFETY: the caller's promise.
        unsafe { self.node(link).next() }
    }

    #[inline(always)]
    unsafe fn set_next(&self, link: Link, next: Link) {
        // SAFETY: the caller's promise.
        unsafe { self.node(link).set_next(Some(next)) };
    }
}

#[derive(Debug)]
#[repr(C)]
pub struct HeapNode<T> {
    next: Option<NonNull<Self>>,
    value: T,
}

impl<T> Nodes<T> for Heap {
    type Link = NonNull<HeapNode<T>>;
    type Home<Part> = Part;

    #[inline(always)]
    fn part<Part>(home: &Part) -> &Part {
        home
    }

    fn part_mut<Part>(home: &mut Part) -> &mut Part {
        home
    }

    #[inline(always)]
    fn allocate(&self, value: T) -> Result<Self::Link, Full<T>> {
        const { assert!(align_of::<T>() <= 16, "`malloc` aligns to only 16 bytes: use a pool") }
        let Some(link) = NonNull::new(ptx::malloc(size_of::<HeapNode<T>>()).cast()) else {
            return Err(Full(value));
        };
        // SAFETY: the memory is new, large enough and aligned.
        unsafe { link.write(HeapNode { next: None, value }) };
        Ok(link)
    }

    #[inline(always)]
    unsafe fn free(&self, link: Self::Link) -> T {
        // SAFETY: the caller's promise, and the node is from `malloc`.
        unsafe {
            let value = self.value(link).read();
            ptx::free(link.as_ptr().cast());
            value
        }
    }

    #[inline(always)]
    unsafe fn value(&self, link: Self::Link) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { &raw mut (*link.as_ptr()).value }
    }

    #[inline(always)]
    unsafe fn next(&self, link: Self::Link) -> Option<Self::Link> {
        // SAFETY: the caller's promise.
        unsafe { (*link.as_ptr()).next }
    }

    #[inline(always)]
    unsafe fn set_next(&self, link: Self::Link, next: Self::Link) {
        // SAFETY: the caller's promise.
        unsafe { (*link.as_ptr()).next = Some(next) };
    }
}
