//! Launches of a `#[kernel]`, whose arguments the compiler has checked.

use std::{borrow::Cow, sync::PoisonError, time::Duration};

use warplock_device::launch::{Call, Parts};

use crate::{Dim, Error, Gpu, Kernel, Launch, Module, Outcome, Result, Running};

/// Marks a [`Launch`] whose arguments have the types of the kernel's parameters.
#[derive(Debug)]
pub enum Typed {}

impl Module {
    /// Begins to describe a launch of `grid` blocks, for the `call` that a `#[kernel]` returns on the host.
    ///
    /// The block is that of the kernel's `ThreadBlock`. If that has no size, give one with [`Launch::block`].
    /// [`warplock_device::launch`] lists the arguments for each parameter.
    ///
    /// ```no_run
    /// use warplock_device::{kernel, sync::Mutex};
    ///
    /// #[kernel]
    /// pub fn count(total: &Mutex<u32>, step: u32) {
    ///     total.with(|total| *total += step);
    /// }
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let gpu = warplock_gpu::Gpu::open()?;
    /// let module = gpu.load(&std::fs::read("count.ptx")?)?;
    /// let total = gpu.zeroed::<Mutex<u32>>(1)?;
    /// module.launch(4, count(&total, 10))?.block(64).run()?;
    /// assert_eq!(total.to_vec()?, [2560]);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// The module is trusted as a linked library is: it must be built from the source that the host was. A kernel whose
    /// parameters are written differently is noticed, and a change inside one of their types is not.
    ///
    /// # Errors
    ///
    /// [`Error::NoKernel`], [`Error::OtherSignature`], and an error for a buffer of the wrong length.
    pub fn launch<'a>(
        &'a self,
        grid: impl Into<Dim>,
        call: Call<'a, Gpu>,
    ) -> Result<Launch<'a, Typed>> {
        let Parts { name, signature, block, arguments, .. } = call.into_parts();
        let kernel = Cow::Owned(self.kernel_with(name, signature)?);
        let mut launch = Launch::new(kernel, self.gpu().stream(), grid.into());
        launch.shape.own_block = block.map(Dim);
        launch.shape.block = launch.shape.own_block;
        Ok(arguments.into_iter().try_fold(launch, |launch, pass| pass(launch))?.checked_as())
    }

    fn kernel_with(&self, name: &str, signature: &'static str) -> Result<Kernel> {
        let mut launched = self.launched.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = launched.get(signature) {
            return Ok(kernel.clone());
        }
        let kernel = self.kernel(name)?;
        if !self.has_global(signature) {
            return Err(Error::OtherSignature(name.into()));
        }
        launched.insert(signature, kernel.clone());
        Ok(kernel)
    }
}

impl<'a> Launch<'a, Typed> {
    /// Runs the kernel to its end, and returns the time that it took on the GPU.
    ///
    /// # Errors
    ///
    /// Those of [`spawn`](Self::spawn), [`Error::Fault`] and [`Error::Deadline`].
    pub fn run(self) -> Result<Duration> {
        self.spawn()?.join()
    }

    /// Runs the kernel until it ends or its deadline passes.
    ///
    /// # Errors
    ///
    /// Those of [`spawn`](Self::spawn), and [`Error::Fault`].
    pub fn watch(self) -> Result<Outcome<'a>> {
        self.spawn()?.watch()
    }

    /// Starts the kernel, and returns at once.
    ///
    /// # Errors
    ///
    /// If the shape does not suit the kernel or the GPU. The error says which demand it missed.
    pub fn spawn(self) -> Result<Running<'a>> {
        // SAFETY: each argument is valid for its parameter, and the kernel is safe code or was called in `unsafe`. A
        // buffer's next use waits for the kernel, even if the borrow ends first.
        unsafe { self.start() }
    }
}
