//! The threads that share out reading and binding.

use std::sync::Once;

/// A login node has hundreds of cores, and hundreds of users.
const MOST_THREADS: usize = 8;

/// Fewer files than this are done sooner than threads start.
pub(crate) const WORTH_THREADS: usize = 8;

/// Bounds rayon's pool. Call it before a parallel iterator, and no sooner, since it starts the threads.
pub fn start_threads() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // The standard library would also read half a dozen files for a cgroup's quota.
        let cores = rustix::thread::sched_getaffinity(None).map_or(MOST_THREADS, |cores| cores.count() as usize);
        let count = cores.clamp(2, MOST_THREADS);
        _ = rayon::ThreadPoolBuilder::new().num_threads(count).use_current_thread().build_global();
    });
}
