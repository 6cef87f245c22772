//! Makes small programs that pass data through shared memory, from a seed.
//!
//! A program is a loop over a few exchanges, each of which fills an array and reads it, with just the syncs that it needs.
//! In three programs of five, one of those is dropped or weakened. That need not make a race, since another exchange's
//! barrier may stand in for it. None can hang.

use fastrand::Rng;
use itertools::Itertools;

use super::Program;

struct Writer {
    rng: Rng,
    threads: u32,
    steps: Vec<String>,
    /// The syncs that could have been made wrong so far, and the one that is.
    details: u32,
    slip: Option<u32>,
}

/// Who reads the part of an array that a thread has written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Itself,
    Warp,
    Block,
}

/// Whether the program of a seed has a sync that was made wrong.
pub(crate) fn has_slip(seed: u64) -> bool {
    Rng::with_seed(!seed).u32(..5) < 3
}

pub(crate) fn program(seed: u64) -> Program {
    let (details, mut rng) = (Writer::new(seed, None).details, Rng::with_seed(seed << 32));
    let Writer { threads, steps, .. } =
        Writer::new(seed, has_slip(seed).then(|| rng.u32(..details)));
    let name = format!("racy_{seed}");
    let code = format!(
        "CASE({threads}, {name}) {{
         __shared__ alignas(128) int a[3][1024]; __shared__ uint64_t landed[3];
         if (TID == 0) {{ for (int k = 0; k < 3; k++) mb_init(landed + k, 1); fence_async(); }}
         __syncthreads();
         int sum = TID;
         for (int round = 0; round < n; round++) {{\n{}\n}}
         out[TID] = sum; }}\n",
        steps.iter().format("\n")
    );
    Program { name, code, grid: 1, threads, n: rng.i32(2..6) }
}

impl Writer {
    fn new(seed: u64, slip: Option<u32>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (threads, arrays) = (64 << rng.u32(..3), rng.u32(1..4));
        let mut writer = Self { rng, threads, steps: Vec::new(), details: 0, slip };
        for array in 0..arrays {
            match writer.rng.u32(..8) {
                0 => writer.bulk_load(array),
                1 => writer.bulk_store(array),
                2 => writer.histogram(array),
                3 | 4 => writer.copy(array),
                _ => writer.stores(array),
            }
        }
        writer
    }

    /// Whether this is the detail that is made wrong.
    fn slips(&mut self) -> bool {
        self.details += 1;
        self.slip == Some(self.details - 1)
    }

    /// Adds a step, unless it is the one that is dropped.
    fn needed(&mut self, step: impl Into<String>) {
        if !self.slips() {
            self.steps.push(step.into());
        }
    }

    fn sync(&mut self, reach: Reach) {
        let (is_named, weaker) = (self.rng.bool(), ["", "__syncwarp();"][self.rng.usize(..2)]);
        let step = match reach {
            Reach::Itself => return,
            Reach::Warp => return self.needed("__syncwarp();"),
            Reach::Block if self.slips() => weaker.to_owned(),
            Reach::Block if is_named => format!("bar_sync(1, {});", self.threads),
            Reach::Block => "__syncthreads();".to_owned(),
        };
        self.steps.push(step);
    }

    /// The thread whose part each thread reads.
    fn partner(&mut self, may_be_own: bool) -> (String, Reach) {
        let (threads, step) = (self.threads, self.rng.u32(1..self.threads));
        match self.rng.u32(u32::from(!may_be_own)..7) {
            0 => ("TID".to_owned(), Reach::Itself),
            1 => (format!("(TID ^ {})", step % 31 + 1), Reach::Warp),
            2 => (format!("({} - TID)", threads - 1), Reach::Block),
            3 => (format!("((TID + {step}) % {threads})"), Reach::Block),
            4 => (format!("(TID % 8 * {} + TID / 8)", threads / 8), Reach::Block),
            5 => (format!("((TID + 32 * round) % {threads})"), Reach::Block),
            _ => (step.to_string(), Reach::Block),
        }
    }

    fn stores(&mut self, array: u32) {
        let (partner, reach) = self.partner(false);
        let (store, load) = match self.rng.u32(..3) {
            0 => ("[TID] = sum".to_owned(), format!("[{partner}]")),
            1 => ("[TID * 3] = sum".to_owned(), format!("[{partner} * 3]")),
            _ => ("[TID ^ 5] = sum".to_owned(), format!("[{partner} ^ 5]")),
        };
        let element = ["char", "short", "int"][self.rng.usize(..3)];
        let array = format!("((volatile {element} *)a[{array}])");
        self.steps.push(format!("{array}{store};"));
        self.sync(reach);
        self.steps.push(format!("sum += 1 + 2 * {array}{load};"));
        self.sync(reach);
    }

    fn histogram(&mut self, array: u32) {
        self.steps.push(format!("if (TID < 16) a[{array}][TID] = round;"));
        self.sync(Reach::Block);
        let bin = format!("a[{array}][TID % 16]");
        let update = if self.slips() {
            format!("{bin} += sum;")
        } else {
            format!("atomicAdd(&{bin}, sum);")
        };
        self.steps.push(update);
        self.sync(Reach::Block);
        self.steps.push(format!("sum += a[{array}][TID / 4 % 16];"));
        self.sync(Reach::Block);
    }

    fn copy(&mut self, array: u32) {
        let (partner, reach) = self.partner(true);
        self.steps.push(format!("copy_async(a[{array}] + 4 * TID, in + 4 * TID + 4 * round);"));
        self.needed("commit_copies();");
        let pending = u32::from(self.slips());
        self.steps.push(format!("wait_for_copies<{pending}>();"));
        self.sync(reach);
        self.steps.push(format!("sum += 1 + a[{array}][4 * {partner} + round % 4];"));
        self.sync(reach);
    }

    fn bulk_load(&mut self, array: u32) {
        let ((partner, _), bytes) = (self.partner(true), 4 * self.threads);
        let barrier = format!("landed + {array}");
        self.steps.push(format!(
            "if (TID == 0) mb_arrive_tx({barrier}, {bytes}), bulk_load(a[{array}], in, {bytes}, {barrier});"
        ));
        let wait = format!("mb_wait({barrier}, round % 2);");
        let read = format!("sum += 1 + a[{array}][{partner}];");
        let steps = if self.slips() { [read, wait] } else { [wait, read] };
        self.steps.extend(steps);
        self.needed("fence_async();");
        // Without this a slow warp could miss a phase, and hang.
        self.steps.push("__syncthreads();".to_owned());
    }

    fn bulk_store(&mut self, array: u32) {
        let (place, bytes) = (1024 * (array + 1), 4 * self.threads);
        self.steps.push(format!("a[{array}][TID] = sum + round;"));
        self.needed("fence_async();");
        self.sync(Reach::Block);
        self.steps.push(format!("if (TID == 0) bulk_store(out + {place}, a[{array}], {bytes});"));
        self.needed("if (TID == 0) wait_for_bulk_stores();");
        self.sync(Reach::Block);
    }
}
