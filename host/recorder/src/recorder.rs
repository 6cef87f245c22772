//! Decides how closely each launch is looked at, so that a steady job pays for little more than a hash.
//!
//! A launch is *sampled* if it is among the first that differ from all before, has a new configuration, or falls on a
//! power of two. It is then described and offered to the store at once, and again when its buffers have been copied.
//! A thread of its own waits for those, and writes down the latest launches whenever the job comes to rest.

use std::{
    cell::Cell,
    hash::BuildHasher,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicI32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use warplock_formats::launch::Launch;

use crate::{
    calls::{Configuration, RawLaunch, Stream},
    contents::{Copies, Stages},
    describe::{Describer, Description, TensorMaps},
    driver,
    graph::Graphs,
    kernels::{Kernel, Kernels},
    lock,
    selection::{self, Choice},
    store::Store,
};

/// For each kernel: the distinct launches that are all sampled, and the configurations.
const FIRST_SAMPLES: u64 = 16;
const MOST_CONFIGURATIONS: usize = 256;
/// The same arguments may lead to other contents, so even repeats are sampled this often at first.
const FIRST_REPEATS: u64 = 3;
/// The hashes of launches that are remembered for one kernel.
const MOST_HASHES: usize = 4096;

const TICK: Duration = Duration::from_millis(20);
/// A job that has launched nothing for so long is at rest, and may be hanging.
const REST: Duration = Duration::from_millis(250);

/// With the process that started it. A forked child has a copy of its locks, and not the threads that hold them.
static RECORDER: OnceLock<(u32, Recorder)> = OnceLock::new();

type SampledLaunch = (Arc<RawLaunch>, Option<Arc<Sample>>);

thread_local! {
    /// The launch that this thread is asking the driver for.
    static UNDER_WAY: Cell<Option<SampledLaunch>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub(crate) struct Recorder {
    pub store: Store,
    pub kernels: Kernels,
    pub graphs: Graphs,
    pub tensor_maps: TensorMaps,
    stages: Stages,
    /// At least the number of graphs that are being captured. With none, the driver need not be asked about a stream.
    captures: AtomicI32,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// By the address of their kernel, which each keeps alive.
    histories: FxHashMap<usize, History>,
    /// The latest launch in each stream, while a later one may overlap it.
    streams: FxHashMap<Stream, Arc<RawLaunch>>,
    /// The samples whose copies are under way.
    copying: Vec<Arc<Sample>>,
    launches: u64,
}

/// What this process has launched of one kernel.
#[derive(Debug)]
struct History {
    kernel: Arc<Kernel>,
    hashes: FxHashSet<u64>,
    configurations: FxHashSet<Configuration>,
    launches: u64,
    distinct: u64,
    /// Whether a buffer has had small integers, which may change from launch to launch.
    is_steered: bool,
    /// As the store last had them.
    kept: Arc<[Launch]>,
    /// These two have yet to be written. The launch has the one that it may overlap.
    left_out: u64,
    latest: Option<(Arc<RawLaunch>, Option<Arc<RawLaunch>>)>,
}

#[derive(Debug)]
struct Sample {
    kernel: Arc<Kernel>,
    launch: Launch,
    copies: Option<Copies>,
    /// Whether it repeats the arguments of an earlier one, so that only its contents can be new.
    is_repeat: bool,
    /// Set when the driver has answered.
    was_accepted: OnceLock<bool>,
}

impl Recorder {
    pub(crate) fn start(store: Store) -> &'static Self {
        extern "C" fn finish() {
            RECORDER.get().filter(|it| it.0 == std::process::id()).inspect(|it| it.1.flush());
        }
        let (kernels, graphs, tensor_maps, stages, captures, state) = Default::default();
        let recorder = Self { store, kernels, graphs, tensor_maps, stages, captures, state };
        let (_, recorder) = RECORDER.get_or_init(|| (std::process::id(), recorder));
        // SAFETY: the library is never unloaded. The masks are plain data, and this thread gets its own back.
        unsafe {
            libc::atexit(finish);
            // The new thread inherits the mask, and so takes none of the job's signals.
            let (mut all, mut own) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
            _ = thread::Builder::new().name("warplock".into()).spawn(|| recorder.watch());
            libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        }
        recorder
    }

    /// The job is about to ask the driver for a launch.
    pub(crate) fn begin_launch(&self, launch: RawLaunch, stream: Stream) {
        // It is recorded if the graph is launched.
        if self.captures.load(Ordering::Relaxed) > 0 && driver::is_capturing(stream.handle) {
            return;
        }
        let launch = Arc::new(launch);
        let mut state = lock(&self.state);
        let previous = state.streams.insert(stream, Arc::clone(&launch));
        let previous = previous.filter(|_| launch.configuration.is_dependent);
        let is_repeat = state.note(&launch, previous.as_ref());
        drop(state);
        let sample = is_repeat.map(|is_repeat| {
            Arc::new(driver::beside_captures(|| {
                self.sample(&launch, previous.as_deref(), is_repeat, Some(stream))
            }))
        });
        if let Some(sample) = sample.as_ref().filter(|sample| sample.copies.is_some()) {
            lock(&self.state).copying.push(Arc::clone(sample));
        }
        UNDER_WAY.set(Some((launch, sample)));
    }

    /// The driver has answered. An autotuner tries launches that it refuses.
    pub(crate) fn end_launch(&self, was_accepted: bool) {
        let Some((launch, sample)) = UNDER_WAY.take() else { return };
        if !was_accepted {
            let mut state = lock(&self.state);
            state.streams.clear();
            state.history(&launch.kernel).latest = None;
        }
        if let Some(sample) = sample {
            if was_accepted && !sample.is_repeat {
                self.offer(&sample.kernel, &sample.launch, None);
            }
            _ = sample.was_accepted.set(was_accepted);
        }
    }

    /// A kernel of a graph that is being launched. Its buffers are not copied, as earlier nodes may write them.
    pub(crate) fn graph_launch(&self, launch: &Arc<RawLaunch>, previous: Option<&Arc<RawLaunch>>) {
        let is_repeat = lock(&self.state).note(launch, previous);
        if is_repeat == Some(false) {
            let sample = self.sample(launch, previous.map(Arc::as_ref), false, None);
            self.offer(&sample.kernel, &sample.launch, None);
        }
    }

    /// No later launch is known to overlap an earlier one. The job may have waited, so copies may have arrived.
    pub(crate) fn separate(&self) {
        lock(&self.state).streams.clear();
        self.collect_copies(false);
    }

    pub(crate) fn count_capture(&self, change: i32) {
        self.captures.fetch_add(change, Ordering::Relaxed);
    }

    /// None of the launches in a context is hanging, and their memory may now be freed.
    pub(crate) fn drain(&self, context: usize) {
        let mut state = lock(&self.state);
        let histories = state.histories.values_mut();
        histories.filter(|it| it.kernel.context == context).for_each(|it| it.latest = None);
        drop(state);
        self.separate();
    }

    pub(crate) fn forget_context(&self, context: usize) {
        self.drain(context);
        self.stages.forget(context);
    }

    fn sample(
        &self,
        raw: &RawLaunch,
        previous: Option<&RawLaunch>,
        is_repeat: bool,
        stream: Option<Stream>,
    ) -> Sample {
        let Configuration { block, dynamic_shared, .. } = raw.configuration;
        let description = self.describe(raw, previous);
        let copies = stream.and_then(|stream| self.stages.copy(&description, stream));
        let threads = block.into_iter().fold(1, u32::saturating_mul);
        let launch = Launch {
            resident_blocks: raw.kernel.resident_blocks(threads, dynamic_shared),
            ..description.launch
        };
        Sample {
            kernel: Arc::clone(&raw.kernel),
            launch,
            copies,
            is_repeat,
            was_accepted: OnceLock::new(),
        }
    }

    fn describe(&self, raw: &RawLaunch, previous: Option<&RawLaunch>) -> Description {
        Describer::new(&self.tensor_maps, &driver::region).describe(raw, previous)
    }

    /// `earlier` is the same launch without its contents.
    fn offer(&self, kernel: &Arc<Kernel>, launch: &Launch, earlier: Option<&Launch>) {
        let choose = |kept: &[Launch]| match kept.iter().position(|it| Some(it) == earlier) {
            Some(index) => Choice::Replace(index),
            None => selection::choose(kept, launch),
        };
        let count = u64::from(earlier.is_none());
        let kept = Arc::clone(&lock(&self.state).history(kernel).kept);
        match choose(&kept) {
            Choice::Repeat => {}
            Choice::LeaveOut => lock(&self.state).history(kernel).left_out += count,
            // Another process may have changed them since.
            Choice::Add | Choice::Replace(_) => {
                let stored = self.store.edit(kernel, |stored| match choose(&stored.launches) {
                    Choice::Repeat => {}
                    Choice::Add => stored.launches.push(launch.clone()),
                    Choice::LeaveOut => stored.left_out += count,
                    Choice::Replace(index) => {
                        stored.launches[index] = launch.clone();
                        stored.left_out += count;
                    }
                });
                if let Some(stored) = stored {
                    lock(&self.state).history(kernel).kept = stored.launches.into();
                }
            }
        }
    }

    /// A launch that the driver has not answered by the time that the job is at rest is taken to be running.
    fn collect_copies(&self, is_at_rest: bool) {
        let is_ready = |sample: &mut Arc<Sample>| {
            sample.copies.as_ref().is_some_and(Copies::have_arrived)
                && (is_at_rest || sample.was_accepted.get().is_some())
        };
        let ready: Vec<_> = lock(&self.state).copying.extract_if(.., is_ready).collect();
        for sample in ready.iter().filter(|sample| sample.was_accepted.get() != Some(&false)) {
            let mut launch = sample.launch.clone();
            let is_steered =
                sample.copies.as_ref().is_some_and(|copies| copies.add_to(&mut launch));
            lock(&self.state).history(&sample.kernel).is_steered |= is_steered;
            if launch != sample.launch {
                self.offer(&sample.kernel, &launch, Some(&sample.launch));
            }
        }
    }

    fn watch(&self) {
        let (mut launches, mut last_launch) = (0, None);
        loop {
            thread::sleep(TICK);
            let now = lock(&self.state).launches;
            if std::mem::replace(&mut launches, now) != now {
                last_launch = Some(Instant::now());
            }
            match last_launch.take_if(|time| time.elapsed() > REST) {
                Some(_) => self.write_latest(),
                None => self.collect_copies(last_launch.is_none()),
            }
        }
    }

    /// Writes each kernel's latest launch, and the counts.
    fn write_latest(&self) {
        self.collect_copies(true);
        let latest: Vec<_> =
            lock(&self.state).histories.values_mut().filter_map(|it| it.latest.take()).collect();
        for (raw, previous) in latest {
            let launch = self.describe(&raw, previous.as_deref()).launch;
            let kept = Arc::clone(&lock(&self.state).history(&raw.kernel).kept);
            if !kept.iter().any(|kept| selection::has_arguments_of(kept, &launch)) {
                self.store.edit(&raw.kernel, |stored| stored.last = Some(launch));
            }
        }
        self.flush();
    }

    /// Writes what needs no call to the driver, which may have shut down.
    fn flush(&self) {
        self.collect_copies(true);
        let mut state = lock(&self.state);
        let counts = state.histories.values_mut().filter(|history| history.left_out > 0);
        let counts: Vec<_> =
            counts.map(|it| (Arc::clone(&it.kernel), std::mem::take(&mut it.left_out))).collect();
        drop(state);
        for (kernel, count) in counts {
            self.store.edit(&kernel, |stored| stored.left_out += count);
        }
    }
}

impl State {
    fn history(&mut self, kernel: &Arc<Kernel>) -> &mut History {
        self.histories.entry(Arc::as_ptr(kernel) as usize).or_insert_with(|| {
            let (hashes, configurations, launches, distinct, is_steered, kept, left_out, latest) =
                Default::default();
            History {
                kernel: Arc::clone(kernel),
                hashes,
                configurations,
                launches,
                distinct,
                is_steered,
                kept,
                left_out,
                latest,
            }
        })
    }

    /// Counts a launch. If it is to be sampled, this returns whether it is a repeat.
    fn note(&mut self, launch: &Arc<RawLaunch>, previous: Option<&Arc<RawLaunch>>) -> Option<bool> {
        self.launches += 1;
        let history = self.history(&launch.kernel);
        history.latest = Some((Arc::clone(launch), previous.cloned()));
        history.launches += 1;
        if history.hashes.len() >= MOST_HASHES {
            history.hashes.clear();
        }
        let before = previous.map(|it| (Arc::as_ptr(&it.kernel), &it.bytes));
        if !history.hashes.insert(FxBuildHasher.hash_one((
            launch.configuration,
            &launch.bytes,
            before,
        ))) {
            let is_due = history.launches <= FIRST_REPEATS
                || history.is_steered && history.launches.is_power_of_two();
            return is_due.then_some(true);
        }
        history.distinct += 1;
        let is_new = history.configurations.len() < MOST_CONFIGURATIONS
            && history.configurations.insert(launch.configuration);
        let is_due =
            is_new || history.distinct <= FIRST_SAMPLES || history.distinct.is_power_of_two();
        history.left_out += u64::from(!is_due);
        is_due.then_some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_job_is_sampled_ever_more_seldom_and_a_new_grid_at_once() {
        let (mut state, kernel) = (State::default(), Kernel::with_parameters("k", &[]));
        let mut note = |seed: u32, blocks| {
            let configuration = Configuration { grid: [blocks, 1, 1], ..Configuration::default() };
            let bytes = seed.to_le_bytes().into();
            state.note(
                &Arc::new(RawLaunch { kernel: Arc::clone(&kernel), configuration, bytes }),
                None,
            )
        };
        assert_eq!([0; 4].map(|seed| note(seed, 1)), [Some(false), Some(true), Some(true), None]);
        assert_eq!((1..1000).filter_map(|seed| note(seed, 1)).count(), 15 + 5);
        assert_eq!(note(0, 2), Some(false));
        assert_eq!(state.history(&kernel).left_out, 999 - 20);
    }
}
