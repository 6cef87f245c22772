//! The shape of a launch: whether the kernel and the GPU can take it, and how the driver is told of it.

use std::{ffi::c_void, mem, ptr};

use cudarc::driver::{
    CudaFunction,
    sys::{
        self, CUfunction_attribute::*, CUlaunchAttribute, CUlaunchAttributeID::*, CUlaunchConfig,
    },
};

use crate::{Dim, Error, Gpu, Kernel, Result};

/// The first architecture with clusters.
const CLUSTERS_SINCE: u32 = 90;
/// A kernel must ask for a cluster of more blocks than this.
const PORTABLE_CLUSTER: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) grid: Dim,
    pub(crate) block: Option<Dim>,
    /// The only block that the kernel takes, where that is known.
    pub(crate) own_block: Option<Dim>,
    pub(crate) cluster: Option<Dim>,
    pub(crate) shared_memory: u32,
    pub(crate) is_cooperative: bool,
}

impl Shape {
    /// Checks it, and asks the driver for whatever it takes beyond the defaults.
    pub(crate) fn prepare(&self, kernel: &Kernel) -> Result<()> {
        let Kernel { gpu, most_threads, most_shared_memory, .. } = kernel;
        let name = || kernel.name().to_owned();
        let block = match (self.block, self.own_block) {
            (None, _) => return Err(Error::NoBlock(name())),
            (Some(given), Some(own)) if given != own => {
                return Err(Error::WrongBlock { kernel: name(), given, own });
            }
            (Some(block), _) => block,
        };
        for (what, given, most) in
            [("grid", self.grid, gpu.0.largest_grid), ("block", block, gpu.0.largest_block)]
        {
            if !given.fits(most) {
                return Err(Error::Shape { what, given, most });
            }
        }
        if block.count() > u64::from(*most_threads) {
            let (given, most) = (block.count(), *most_threads);
            return Err(Error::BlockTooLarge { kernel: name(), given, most });
        }
        if self.shared_memory > *most_shared_memory {
            let (given, most) = (self.shared_memory, *most_shared_memory);
            return Err(Error::SharedMemory { kernel: name(), given, most });
        }
        kernel.allow_shared_memory(self.shared_memory)?;

        let largest = match self.cluster.or(kernel.own_cluster) {
            Some(cluster) => self.resident_in_clusters(kernel, cluster)?,
            None if self.is_cooperative => {
                kernel.largest_resident_grid(block, self.shared_memory)?
            }
            None => return Ok(()),
        };
        if self.is_cooperative && self.grid.count() > u64::from(largest) {
            return Err(Error::NotResident { kernel: name(), blocks: self.grid.count(), largest });
        }
        Ok(())
    }

    /// The most blocks that can be resident at once, if they can be launched in such clusters at all.
    fn resident_in_clusters(&self, kernel: &Kernel, cluster: Dim) -> Result<u32> {
        let refusal =
            |reason: String| Error::Cluster { kernel: kernel.name().into(), cluster, reason };
        if kernel.gpu.architecture() < CLUSTERS_SINCE {
            return Err(refusal(format!("clusters need a GPU of sm_{CLUSTERS_SINCE} or later")));
        }
        if let Some(own) = kernel.own_cluster.filter(|&own| own != cluster) {
            return Err(refusal(format!("it was compiled for clusters of {own}")));
        }
        if !cluster.divides(self.grid) {
            return Err(refusal(format!("a grid of {} is not a whole number of them", self.grid)));
        }
        if cluster.count() > PORTABLE_CLUSTER {
            kernel
                .function
                .set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
        let shape = Self { cluster: Some(cluster), is_cooperative: false, ..*self };
        let (mut clusters, function) = (0, kernel.function.cu_function());
        // SAFETY: the function is live, and the pointers are to live values.
        let asked = shape.describe(kernel, |config| unsafe {
            sys::cuOccupancyMaxActiveClusters(&raw mut clusters, function, config)
        });
        if asked == sys::CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE
            || asked.result().map(|()| clusters)? == 0
        {
            return Err(refusal(
                "the GPU has no room for one; make it or its blocks smaller".into(),
            ));
        }
        Ok(clusters.unsigned_abs() * cluster.count() as u32)
    }

    /// # Safety
    ///
    /// There is one pointer for each parameter, to a value that the kernel may be called with.
    pub(crate) unsafe fn launch(
        &self,
        kernel: &Kernel,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let function = kernel.function.cu_function();
        // SAFETY: the caller's promise.
        let launched = self.describe(kernel, |config| unsafe {
            sys::cuLaunchKernelEx(config, function, arguments.as_mut_ptr(), ptr::null_mut())
        });
        match (launched, self.block) {
            // `prepare` has checked all else. The driver does not tell which block a kernel was compiled for.
            (sys::CUresult::CUDA_ERROR_INVALID_VALUE, Some(given)) => {
                Err(Error::RefusedBlock { kernel: kernel.name().into(), given })
            }
            _ => Ok(launched.result()?),
        }
    }

    fn describe<R>(&self, kernel: &Kernel, call: impl FnOnce(&CUlaunchConfig) -> R) -> R {
        // SAFETY: every member of the union is plain data.
        let blank = |id| CUlaunchAttribute { id, pad: [0; 4], value: unsafe { mem::zeroed() } };
        let cooperative = self.is_cooperative.then(|| {
            let mut attribute = blank(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
            attribute.value.cooperative = 1;
            attribute
        });
        let cluster = self.cluster.map(|Dim([x, y, z])| {
            let mut attribute = blank(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
            attribute.value.clusterDim.x = x;
            attribute.value.clusterDim.y = y;
            attribute.value.clusterDim.z = z;
            attribute
        });
        let mut attributes: Vec<_> = cooperative.into_iter().chain(cluster).collect();
        let (Dim(grid), Dim(block)) = (self.grid, self.block.unwrap_or(Dim([0; 3])));
        call(&CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: self.shared_memory,
            hStream: kernel.gpu.stream().cu_stream(),
            numAttrs: attributes.len() as u32,
            attrs: attributes.as_mut_ptr(),
        })
    }
}

/// The cluster that a kernel was compiled for, if any.
pub(crate) fn own_cluster(gpu: &Gpu, function: &CudaFunction) -> Result<Option<Dim>> {
    if gpu.architecture() < CLUSTERS_SINCE {
        return Ok(None);
    }
    let side = |which| function.get_attribute(which).map(i32::unsigned_abs);
    let cluster = Dim([
        side(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
        side(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
        side(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
    ]);
    Ok((cluster.count() > 0).then_some(cluster))
}
