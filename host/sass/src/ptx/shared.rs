//! Where ptxas puts a kernel's shared variables. An optimised cubin has no symbols for them.
//!
//! The order is not documented. It is that of CUDA 12.9 and 13.2, and is trusted only if it adds up to the cubin's size.

use itertools::Itertools;
use warplock_formats::ptx::{self, Scope};

use crate::attributes::SharedVariable;
use crate::limits;

/// What the system may keep at the start of shared memory: a KiB from `sm_90` on.
const RESERVED_BYTES: [u32; 2] = [1 << 10, 0];
/// The cubin's size may be rounded up to this, or to the alignment of dynamic shared memory.
const PADDING: u32 = 16;

/// `own` are the variables that a kernel names, `of_callees` those that its callees do, and `size` is what the cubin
/// says that they take.
pub(super) fn lay_out<'a>(
    own: &'a [ptx::SharedVariable],
    of_callees: impl Iterator<Item = &'a ptx::SharedVariable>,
    size: u32,
) -> Option<Vec<SharedVariable>> {
    let order = |variable: &&ptx::SharedVariable| {
        let group = match variable.scope {
            Scope::Program => 0,
            Scope::Function if own.contains(variable) => 1,
            Scope::Module => 2,
            Scope::Function => 3,
        };
        (group, variable.position)
    };
    let all = own.iter().chain(of_callees).sorted_by_key(order).dedup();
    let (fixed, dynamic): (Vec<_>, Vec<_>) = all.partition(|it| it.bytes.is_some());
    let padding = dynamic.iter().map(|it| it.alignment).fold(PADDING, u32::max);
    let mut variables = RESERVED_BYTES.into_iter().find_map(|mut end| {
        let placed = fixed.iter().map(|variable| {
            let start = end.checked_next_multiple_of(variable.alignment)?;
            end = start.checked_add(variable.bytes?)?;
            Some(SharedVariable::new(&variable.symbol, start..end))
        });
        let placed: Vec<_> = placed.collect::<Option<_>>()?;
        (end.div_ceil(padding) == size.div_ceil(padding)).then_some(placed)
    })?;
    // Several dynamic arrays are all one memory.
    if let [only] = dynamic[..] {
        variables.push(SharedVariable::new(&only.symbol, size..limits::COPY_BYTES));
    }
    Some(variables)
}
