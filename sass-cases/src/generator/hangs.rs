//! Makes small programs of roles and barriers from a seed.
//!
//! A program is a list of exchanges, such as a pipeline between two roles, that every role goes through in
//! the same order. That cannot hang. In three programs of five, one detail is then made wrong. Whether that
//! hangs is left to a GPU to say.

use std::ops::Range;

use fastrand::Rng;
use itertools::Itertools;

use super::Program;

struct Role {
    threads: Range<u32>,
    steps: Vec<String>,
}

struct Writer {
    rng: Rng,
    roles: Vec<Role>,
    is_cluster: bool,
    /// What thread 0 does before the others start.
    setup: Vec<String>,
    mbarriers: u32,
    next_barrier: u32,
    /// The details that could have been made wrong so far, and the one that is.
    details: u32,
    slip: Option<u32>,
}

pub(crate) fn program(seed: u64) -> Program {
    let details = Writer::new(seed, None).details;
    let mut rng = Rng::with_seed(!seed);
    let writer = Writer::new(seed, (rng.u32(..5) < 3).then(|| rng.u32(..details)));
    let threads = writer.roles.last().map_or(0, |role| role.threads.end);
    let (kind, sync) =
        if writer.is_cluster { ("CLUSTER_CASE", "cluster_sync();") } else { ("CASE", "") };
    let arms = writer
        .roles
        .iter()
        .map(|role| format!("if (TID < {}) {{\n{}\n}}", role.threads.end, role.steps.join("\n")));
    let name = format!("generated_{seed}");
    let code = format!(
        "{kind}({threads}, {name}) {{
         __shared__ uint64_t b[{}]; __shared__ alignas(128) int tiles[4][128]; __shared__ volatile int flags[16];
         if (TID == 0) {{ {} fence_async(); }} __syncthreads(); {sync}\n{}\n{sync} }}\n",
        writer.mbarriers + 1,
        writer.setup.join(" "),
        arms.format(" else "),
    );
    Program { name, code, grid: 1 + u32::from(writer.is_cluster), threads, n: rng.i32(0..8) }
}

impl Writer {
    fn new(seed: u64, slip: Option<u32>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let shares_registers = rng.u32(..8) == 0;
        let warps = if shares_registers {
            vec![4; 3]
        } else {
            (0..rng.u32(2..5)).map(|_| rng.u32(1..4)).collect()
        };
        let ends = warps
            .iter()
            .scan(0, |end, warps| Some(std::mem::replace(end, *end + 32 * warps)..*end));
        let roles = ends.map(|threads| Role { threads, steps: Vec::new() }).collect();
        let is_cluster = rng.u32(..6) == 0;
        let mut writer = Self {
            rng,
            roles,
            is_cluster,
            setup: Vec::new(),
            mbarriers: 0,
            next_barrier: 1,
            details: 0,
            slip,
        };
        if shares_registers {
            writer.share_registers();
        }
        for _ in 0..writer.rng.u32(2..5) {
            writer.exchange();
        }
        writer
    }

    /// `right`, unless this is the detail that is made wrong.
    fn detail<T>(&mut self, right: T, wrong: T) -> T {
        self.details += 1;
        if self.slip == Some(self.details - 1) { wrong } else { right }
    }

    /// A statement that may be left out.
    fn optional(&mut self, statement: String) -> String {
        self.detail(statement, ";".to_owned())
    }

    fn rounds(&mut self) -> &'static str {
        let wrong = ["n + 1", "n - 1", "(n | 1)", "max(n, 1)", "n / 2 * 2"][self.rng.usize(..5)];
        self.detail("n", wrong)
    }

    fn size(&self, role: usize) -> u32 {
        self.roles[role].threads.len() as u32
    }

    /// Gives a role its part in an exchange, which may come before its last one.
    fn add(&mut self, role: usize, step: String) {
        let count = self.roles[role].steps.len();
        let position = if count > 1 { self.detail(count, count - 1) } else { count };
        self.roles[role].steps.insert(position, step);
    }

    fn barrier(&mut self) -> u32 {
        self.next_barrier += 1;
        self.next_barrier - 1
    }

    /// Makes `stages` mbarriers, and returns the index of the first.
    fn mbarriers(&mut self, stages: u32, count: u32) -> u32 {
        let (first, count) =
            (self.mbarriers, self.detail(count, count + if count < 32 { 1 } else { 32 }));
        self.mbarriers += stages;
        self.setup
            .push(format!("for (int s = 0; s < {stages}; s++) mb_init(b + {first} + s, {count});"));
        first
    }

    fn exchange(&mut self) {
        let first = self.rng.usize(..self.roles.len());
        let second = (first + self.rng.usize(1..self.roles.len())) % self.roles.len();
        match self.rng.u32(..10) {
            0 => self.sync_everyone(),
            1 => self.meet(first, second),
            2 => self.named_ring(first, second),
            3 => self.shuffle(first),
            4 => self.flag(first, second),
            5 => self.rounds_with_a_leaver(first, second),
            6 if self.is_cluster => self.remote_signal(first, second),
            _ => self.pipeline(first, second),
        }
    }

    fn share_registers(&mut self) {
        let (kept, taken) = (self.detail(40, 56), self.detail(232, 240));
        self.roles[0].steps.push(format!("keep_registers<{kept}>();"));
        self.roles[1..]
            .iter_mut()
            .for_each(|role| role.steps.push(format!("take_registers<{taken}>();")));
    }

    fn sync_everyone(&mut self) {
        let sync =
            if self.is_cluster && self.rng.bool() { "cluster_sync();" } else { "__syncthreads();" };
        for role in 0..self.roles.len() {
            let step = self.optional(sync.to_owned());
            self.add(role, step);
        }
    }

    fn meet(&mut self, first: usize, second: usize) {
        let (id, count) = (self.barrier(), self.size(first) + self.size(second));
        let count = self.detail(count, count + 32);
        for role in [first, second] {
            let (id, rounds) = (self.detail(id, 15), self.rounds());
            self.add(role, format!("for (int k = 0; k < {rounds}; k++) {{ bar_sync({id}, {count}); out[TID] += k; }}"));
        }
    }

    fn named_ring(&mut self, producer: usize, consumer: usize) {
        let (full, empty, count) =
            (self.barrier(), self.barrier(), self.size(producer) + self.size(consumer));
        for (role, waits, signals) in [(producer, empty, full), (consumer, full, empty)] {
            let wait = format!("bar_sync({waits}, {count});");
            let signal = self.optional(format!("bar_arrive({signals}, {count});"));
            let body = if role == producer {
                format!("{signal} {wait}")
            } else {
                format!("{wait} out[TID] += k; {signal}")
            };
            let rounds = self.rounds();
            self.add(role, format!("for (int k = 0; k < {rounds}; k++) {{ {body} }}"));
        }
    }

    fn shuffle(&mut self, role: usize) {
        let lanes = 2 << self.rng.u32(..4);
        let mask = self.detail(u32::MAX >> (32 - lanes), u32::MAX);
        let exchange = ["__shfl_xor_sync(MASK, in[TID], 1)", "__ballot_sync(MASK, in[TID])"]
            [self.rng.usize(..2)];
        let exchange = exchange.replace("MASK", &format!("{mask}u"));
        self.add(role, format!("if (TID % 32 < {lanes}) out[TID] = {exchange}; __syncwarp();"));
    }

    fn flag(&mut self, writer: usize, reader: usize) {
        let (flag, first) = (self.barrier(), self.roles[writer].threads.start);
        self.setup.push(format!("flags[{flag}] = 0;"));
        let value = self.detail(2, 1);
        self.add(writer, format!("if (TID == {first}) flags[{flag}] = {value}; __syncwarp();"));
        self.add(reader, format!("while (flags[{flag}] != 2) {{}} __syncwarp();"));
    }

    fn rounds_with_a_leaver(&mut self, stayer: usize, leaver: usize) {
        let at = self.mbarriers(1, self.size(stayer) + self.size(leaver));
        let (rounds, parity) = (self.rounds(), self.detail("k % 2", "0"));
        self.add(stayer, format!("for (int k = 0; k < {rounds}; k++) {{ mb_arrive(b + {at}); mb_wait(b + {at}, {parity}); }}"));
        let leave = self.detail("mb_drop", "mb_arrive");
        self.add(leaver, format!("{leave}(b + {at});"));
    }

    fn remote_signal(&mut self, sender: usize, receiver: usize) {
        let at = self.mbarriers(1, self.size(sender));
        let (rank, parity) = (self.detail("cluster_rank() ^ 1", "0"), self.detail(0, 1));
        self.add(sender, format!("mb_arrive_at(b + {at}, {rank});"));
        self.add(receiver, format!("mb_wait(b + {at}, {parity});"));
    }

    fn pipeline(&mut self, producer: usize, consumer: usize) {
        let (stages, copies, is_released_by_warp) =
            (self.rng.u32(1..5), self.rng.bool(), self.rng.bool());
        let full = self.mbarriers(stages, if copies { 1 } else { self.size(producer) });
        let empty =
            self.mbarriers(stages, self.size(consumer) / if is_released_by_warp { 32 } else { 1 });
        let [full, empty] = [full, empty].map(|first| format!("b + {first} + k % {stages}"));
        let (parity, tile) = (format!("k / {stages} % 2"), format!("tiles[k % {stages}]"));

        let (guard, fill) = if copies {
            let bytes = self.detail(512, 1024);
            let expect = self.detail("mb_arrive_tx", "mb_expect_tx");
            let copy = self.optional(format!("bulk_load({tile}, in + 128 * k, 512, {full});"));
            (
                format!("if (TID == {})", self.roles[producer].threads.start),
                format!("{expect}({full}, {bytes}); {copy}"),
            )
        } else {
            (String::new(), self.optional(format!("{tile}[TID % 128] = k; mb_arrive({full});")))
        };
        let (rounds, first_parity) = (self.rounds(), self.detail(1, 0));
        let body = format!("mb_wait({empty}, {parity} ^ {first_parity}); {fill}");
        self.add(
            producer,
            format!("{guard} for (int k = 0; k < {rounds}; k++) {{ {body} }} __syncwarp();"),
        );

        let guard = if is_released_by_warp { "__syncwarp(); if (TID % 32 == 0)" } else { "" };
        let (release, rounds) =
            (self.optional(format!("{guard} mb_arrive({empty});")), self.rounds());
        let body = format!("mb_wait({full}, {parity}); out[TID] += {tile}[TID % 128]; {release}");
        self.add(consumer, format!("for (int k = 0; k < {rounds}; k++) {{ {body} }}"));
    }
}
