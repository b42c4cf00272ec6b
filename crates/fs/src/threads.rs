//! The threads that share out the work on many files.

use std::sync::Once;

use rayon::prelude::*;

/// They mostly wait for the file system, so one core gains from them too. More would crowd a shared login node.
const THREADS: usize = 8;

/// Fewer files than this are done sooner than threads start.
const WORTH_THREADS: usize = 8;

/// `work` on each of `files`, side by side if there are enough of them. Waiting for a file system is most of it.
pub fn for_each_file<'a, F: Sync, T: Send>(files: &'a [F], work: impl Fn(&'a F) -> T + Sync) -> Vec<T> {
    if files.len() < WORTH_THREADS {
        return files.iter().map(work).collect();
    }
    start_threads();
    files.par_iter().with_max_len(1).map(&work).collect()
}

/// Bounds rayon's pool. Call it before a parallel iterator, and no sooner, since it starts the threads.
pub fn start_threads() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| _ = rayon::ThreadPoolBuilder::new().num_threads(THREADS).use_current_thread().build_global());
}
