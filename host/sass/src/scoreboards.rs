//! The waits for bulk stores that a listing does not show.
//!
//! An instruction can hold a scoreboard until it is done, and any later one can wait for that in its control bits. ptxas
//! waits for bulk stores with `DEPBAR`, which is printed. cuBLAS's own SASS uses the control bits, which only a cubin has.

/// From Volta on.
const INSTRUCTION_BYTES: usize = 16;
/// The low 12 bits of `UTMACMDFLUSH`, which commits a group of bulk stores.
const COMMIT: u128 = 0x9b7;
/// Where the numbers start of the scoreboards that an instruction holds until it has written, and until it has read.
const HELD_FIELDS: [u32; 2] = [110, 113];
/// Where the mask starts of the six scoreboards that it waits for.
const WAIT_FIELD: u32 = 116;

/// The indices of the instructions in `code` that wait for a scoreboard which a commit holds.
pub(crate) fn bulk_store_waits(code: &[u8]) -> Vec<usize> {
    let instructions =
        || code.as_chunks::<INSTRUCTION_BYTES>().0.iter().copied().map(u128::from_le_bytes);
    let commits = instructions().filter(|bits| bits & 0xfff == COMMIT);
    // The number 7 stands for none, and so falls outside the mask.
    let held = commits.flat_map(|bits| HELD_FIELDS.map(|field| 1 << (bits >> field & 7)));
    let held = held.fold(0, |mask, bit| mask | bit) & 0x3f;
    let waits = instructions().enumerate().filter(|(_, bits)| bits >> WAIT_FIELD & held != 0);
    waits.map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_for_the_scoreboard_of_a_commit_counts() {
        let instruction = |opcode: u128, held: u128, awaited: u128| {
            (opcode | 7 << 110 | held << 113 | awaited << 116).to_le_bytes()
        };
        let code = [(0x3b5, 0, 0), (COMMIT, 3, 0), (0x890, 7, 0b1), (0x844, 0, 0b1001)];
        let code = code.map(|(opcode, held, awaited)| instruction(opcode, held, awaited));
        assert_eq!(bulk_store_waits(code.as_flattened()), [3]);
    }
}
