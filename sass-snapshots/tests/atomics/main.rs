//! What `warplock_device::atomic` compiles to.

mod cell;
mod instructions;
mod limits;
mod orderings;

use warplock_toolchain::{Source, Target};

/// A module of kernels, with the library's atomics in scope.
fn module(kernels: &str) -> Source {
    let head = "#![no_std]
        #![feature(abi_ptx)]
        #![allow(unused, non_snake_case)]
        use half::{bf16, f16};
        use warplock_device::{atomic::{*, Ordering::*}, ptx};";
    Source::rust("atomics", format!("{head}\n{kernels}"))
}

fn kernel(name: &str, parameters: &str, body: &str) -> String {
    format!(
        "#[unsafe(no_mangle)] pub extern \"ptx-kernel\" fn {name}({parameters}) {{ {body}; }}\n"
    )
}

fn target(name: &str) -> Target {
    name.parse().unwrap()
}
