//! Evaluates a value concretely for every thread of one sample thread block.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::facts::program::Program;
use crate::facts::values::{Node, Op, Sources, Value};
use crate::hash::scramble;

/// The number of thread blocks in the sample launch.
pub(crate) const GRID_SIZE: u32 = 4;

/// A number for each thread, in the order in which threads form warps.
pub(crate) type PerThread = Rc<[u32]>;

/// One thread block of a sample launch, in which every lane is active and every loop is in its first iteration.
/// Arguments and memory hold fixed pseudo-random numbers, and an atomic returns the thread's index, as a ticket
/// counter would.
#[derive(Debug)]
pub(crate) struct ThreadValues<'a> {
    program: &'a Program<'a>,
    shape: [u32; 3],
    block_index: u32,
    done: RefCell<FxHashMap<Value, PerThread>>,
}

impl<'a> ThreadValues<'a> {
    pub(crate) fn new(program: &'a Program<'a>, shape: [u32; 3], block_index: u32) -> Self {
        Self { program, shape, block_index, done: RefCell::default() }
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.shape.iter().product::<u32>() as usize
    }

    pub(crate) fn of(&self, value: Value) -> PerThread {
        let graph = self.program.graph();
        let mut done = self.done.borrow_mut();
        let mut pending = vec![value];
        while let Some(&next) = pending.last() {
            let is_affordable = self.program.spend(1 + self.thread_count() / 128);
            let args = match graph.phi(next) {
                _ if !is_affordable => return vec![0; self.thread_count()].into(),
                _ if next == Value::ZERO => [None; 3],
                Some(phi) => [phi.inputs.first().map(|&(_, input)| input), None, None],
                None => graph[next].args.map(Some),
            };
            let missing = args.into_iter().flatten().find(|arg| !done.contains_key(arg));
            if let Some(missing) = missing {
                pending.push(missing);
                continue;
            }
            if !done.contains_key(&next) {
                let numbers =
                    self.compute(next, args.map(|arg| arg.map_or(&[][..], |arg| &done[&arg])));
                done.insert(next, numbers);
            }
            pending.pop();
        }
        done[&value].clone()
    }

    fn compute(&self, value: Value, args: [&[u32]; 3]) -> PerThread {
        let Node { op, is_boolean, .. } = self.program.graph()[value];
        let sources = self.program.summaries.sources(value);
        let is_uniform = !sources
            .has(Sources::THREAD.and(Sources::MEMORY).and(Sources::VOTE).and(Sources::OPAQUE));
        let [a, b, c] = args;
        if !is_uniform && op.apply([0; 3]).is_some() {
            return a
                .iter()
                .zip(b)
                .zip(c)
                .map(|((&a, &b), &c)| op.apply([a, b, c]).unwrap_or_default())
                .collect();
        }
        let [x, y, _] = self.shape;
        let name = self.program.summaries.fingerprint(value);
        let is_ticket =
            self.program.reader(value).is_some_and(|event| self.program.access(event).is_atomic());
        let arg = |position: usize, thread: usize| {
            args[position].get(thread).copied().unwrap_or_default()
        };
        let of_thread = |index: usize| {
            let (thread, own) = (index as u32, [0, 1, 2].map(|position| arg(position, index)));
            let from_lane = |lane: u32| arg(0, index & !31 | lane as usize & 31);
            match op {
                Op::Thread(axis) => [thread % x, thread / x % y, thread / x / y][usize::from(axis)],
                Op::Lane => thread % 32,
                Op::BlockSize(axis) => self.shape[usize::from(axis)],
                Op::BlockIndex(axis) => {
                    if axis == 0 {
                        self.block_index
                    } else {
                        0
                    }
                }
                Op::GridSize(axis) => {
                    if axis == 0 {
                        GRID_SIZE
                    } else {
                        1
                    }
                }
                Op::SharedWindow | Op::ClusterRank => 0,
                Op::Phi(_) | Op::Shuffle { indexed: false } => own[0],
                Op::Shuffle { indexed: true } => from_lane(own[1]),
                Op::Reduce | Op::Vote { .. } => from_lane(0),
                Op::Ballot | Op::Match => u32::MAX,
                Op::Elect => (thread % 32 == 0).into(),
                Op::Read { .. } if is_ticket => thread,
                Op::Read { part, .. } => {
                    scramble((own[0], part)) >> if is_boolean { 31 } else { 12 }
                }
                Op::PerWarp(_) => scramble((name, thread / 32)) >> 12,
                _ => op.apply(own).unwrap_or(name >> 8 << 5),
            }
        };
        if is_uniform {
            vec![of_thread(0); self.thread_count()].into()
        } else {
            (0..self.thread_count()).map(of_thread).collect()
        }
    }
}
