//! The CUDA packages that warplock fetches. 12.9 is the last release to cover `sm_50` to `sm_72`.

use crate::package::Package;

pub(super) const TERMS: &str =
    "These are NVIDIA's tools, under the CUDA Toolkit's licence (see info/licenses there).";

/// ptxas, nvdisasm and cuobjdump, of one release of CUDA.
#[derive(Debug)]
pub(super) struct Release {
    /// That of its folder in the cache.
    pub name: &'static str,
    pub tools: [Package; 3],
}

pub(super) const CUDA_12: Release = Release { name: "cuda", tools: [PTXAS, NVDISASM, CUOBJDUMP] };

/// For what is too new for that. The older cuobjdump unpacks its fatbins.
pub(super) const CUDA_13: Release = Release {
    name: "cuda-13",
    tools: [
        Package {
            version: "13.2.51",
            build: "he02047a_0",
            bytes: 34_041_820,
            sha256: "59ff905733d54b786a80126943bc5d0b8637a370175a294ddc114e1178c26a34",
            ..PTXAS
        },
        Package {
            version: "13.2.51",
            build: "hffce074_0",
            bytes: 4_324_079,
            sha256: "92b956a8742546c70b13bde5c7b1095a144066d28861d0f22813623ef023d8be",
            ..NVDISASM
        },
        CUOBJDUMP,
    ],
};

/// The newest PTX that it takes, in tenths.
pub(super) const CUDA_13_PTX: u32 = 92;

pub(super) const PTXAS: Package = Package {
    name: "cuda-nvcc-tools",
    version: "12.9.86",
    build: "he02047a_2",
    platform: "linux-64",
    bytes: 27_380_012,
    sha256: "0e849be7b5e4832ca218ec2c48a9ba3a15a984f629e2e54f38a53f4f57220341",
};

const NVDISASM: Package = Package {
    name: "cuda-nvdisasm",
    version: "12.9.88",
    build: "hffce074_1",
    platform: "linux-64",
    bytes: 5_518_360,
    sha256: "6851de88381f2ea0cbc5d18a91ae8a8ff6e682c6ee58c03c922902a0c25eb1a7",
};

const CUOBJDUMP: Package = Package {
    name: "cuda-cuobjdump",
    version: "12.9.82",
    build: "hffce074_1",
    platform: "linux-64",
    bytes: 245_074,
    sha256: "113c354cb176eee131cc193507214a471bef73e000f5a143f7367c0e48d92959",
};

/// What `warplock record` listens to a job with, unless the job has its own.
pub(super) const CUPTI: Package = Package {
    name: "cuda-cupti",
    version: "12.9.79",
    build: "h676940d_1",
    platform: "linux-64",
    bytes: 1_841_757,
    sha256: "f46c13ab4335281a683f428376cb599019dfd25adafabc39c223824daab7ccae",
};

/// All that nvcc takes to compile device code, beside the system's C++ compiler.
pub(super) const NVCC: &[Package] = &[
    PTXAS,
    Package {
        name: "cuda-nvvm-tools",
        version: "12.9.86",
        build: "h4bc722e_2",
        platform: "linux-64",
        bytes: 24_246_736,
        sha256: "45f5e881ed0d973132a5475a0b5c066db6e748ef3a831a14dba8374b252e0067",
    },
    Package {
        name: "cuda-nvvm-dev_linux-64",
        version: "12.9.86",
        build: "ha770c72_2",
        platform: "noarch",
        bytes: 27_096,
        sha256: "522722dcaffd133e0c7500c69dc70e21ac34d6762dcbaabfe847439f944028f0",
    },
    Package {
        name: "cuda-crt-dev_linux-64",
        version: "12.9.86",
        build: "ha770c72_2",
        platform: "noarch",
        bytes: 94_239,
        sha256: "e6257534c4b4b6b8a1192f84191c34906ab9968c92680fa09f639e7846a87304",
    },
    Package {
        name: "cuda-cudart-dev_linux-64",
        version: "12.9.79",
        build: "h3f2d84a_0",
        platform: "noarch",
        bytes: 389_140,
        sha256: "ffe86ed0144315b276f18020d836c8ef05bf971054cf7c3eb167af92494080d5",
    },
    Package {
        name: "cuda-cccl_linux-64",
        version: "12.9.27",
        build: "ha770c72_0",
        platform: "noarch",
        bytes: 1_150_650,
        sha256: "2ee3b9564ca326226e5cda41d11b251482df8e7c757e333d28ec75213c75d126",
    },
];
