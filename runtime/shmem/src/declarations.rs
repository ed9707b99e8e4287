// All that C and Rust must agree on. `abi` and `services` read this as Rust, and the build script as C.

constants! {
    SHMEM_MAJOR_VERSION = 1,
    SHMEM_MINOR_VERSION = 5,
    SHMEM_THREAD_SINGLE = 0,
    SHMEM_THREAD_FUNNELED = 1,
    SHMEM_THREAD_SERIALIZED = 2,
    SHMEM_THREAD_MULTIPLE = 3,
    SHMEM_CMP_EQ = 1,
    SHMEM_CMP_NE = 2,
    SHMEM_CMP_GT = 3,
    SHMEM_CMP_GE = 4,
    SHMEM_CMP_LT = 5,
    SHMEM_CMP_LE = 6,
    SHMEM_SIGNAL_SET = 1,
    SHMEM_SIGNAL_ADD = 2,
    SHMEM_CTX_SERIALIZED = 1,
    SHMEM_CTX_PRIVATE = 2,
    SHMEM_CTX_NOSTORE = 4,
    SHMEM_TEAM_NUM_CONTEXTS = 1,
}

enums! {
    Number { Signed, Unsigned, Float, Other }
    Reduction { And, Or, Xor, Max, Min, Sum, Prod }
    Update { Fetch, Swap, CompareSwap, Add, And, Or, Xor }
    Finish { Now, ByQuiet }
    Quorum { All, Any, Some }
    Patience { Wait, Test }
    Root { Receives, Keeps }
}

services! {
    anytime fn init(level: c_int) -> c_int;
    anytime fn finalize();
    anytime fn thread_level() -> c_int;
    anytime fn global_exit(status: c_int);
    anytime fn end(status: c_int, is_main_thread: bool);
    anytime fn my_pe() -> c_int;
    anytime fn n_pes() -> c_int;
    anytime fn pe_accessible(target: c_int) -> bool;
    anytime fn write_lines(descriptor: c_int, text: *const u8, len: usize) -> bool;
    anytime fn next_option(scan: *mut Scan) -> c_int;

    running fn addr_accessible(address: *const u8, target: c_int) -> bool;
    running fn pointer(team: TeamId, address: *const u8, target: c_int) -> *mut u8;
    running fn allocate(count: usize, size: usize, alignment: usize, is_zeroed: bool) -> *mut u8;
    running fn reallocate(block: *mut u8, size: usize) -> *mut u8;
    running fn release(block: *mut u8);

    running fn team_my_pe(team: TeamId) -> c_int;
    running fn team_n_pes(team: TeamId) -> c_int;
    running fn team_config(team: TeamId, mask: c_long, config: *mut TeamConfig) -> c_int;
    running fn team_translate(from: TeamId, member: c_int, to: TeamId) -> c_int;
    running fn split_strided(
        parent: TeamId, start: c_int, stride: c_int, size: c_int,
        config: *const TeamConfig, mask: c_long, team: *mut TeamId
    ) -> c_int;
    running fn split_2d(
        parent: TeamId, columns: c_int, row_config: *const TeamConfig, row_mask: c_long, row: *mut TeamId,
        column_config: *const TeamConfig, column_mask: c_long, column: *mut TeamId
    ) -> c_int;
    running fn team_destroy(team: TeamId);
    running fn active_set(start: c_int, log_stride: c_int, size: c_int) -> TeamId;
    running fn context_create(team: TeamId, options: c_long, context: *mut ContextId) -> c_int;
    running fn context_destroy(context: ContextId);
    running fn context_team(context: ContextId, team: *mut TeamId) -> c_int;

    running fn put(context: ContextId, dest: *mut u8, source: *const u8, count: usize, size: usize, target: c_int);
    running fn get(
        context: ContextId, dest: *mut u8, source: *const u8, count: usize, size: usize, target: c_int,
        finish: Finish
    );
    running fn put_strided(
        context: ContextId, dest: *mut u8, source: *const u8, dest_stride: isize, source_stride: isize,
        count: usize, size: usize, target: c_int
    );
    running fn get_strided(
        context: ContextId, dest: *mut u8, source: *const u8, dest_stride: isize, source_stride: isize,
        count: usize, size: usize, target: c_int
    );
    running fn put_signal(
        context: ContextId, dest: *mut u8, source: *const u8, count: usize, size: usize,
        signal: *mut u8, value: u64, operation: c_int, target: c_int
    );
    running fn update32(
        context: ContextId, word: *const u8, target: c_int, update: Update, value: u32, expected: u32,
        old: *mut u32, finish: Finish
    );
    running fn update64(
        context: ContextId, word: *const u8, target: c_int, update: Update, value: u64, expected: u64,
        old: *mut u64, finish: Finish
    );
    running fn fence(context: ContextId);
    running fn quiet(context: ContextId);

    running fn watch(
        patience: Patience, quorum: Quorum, number: Number, size: usize, words: *const u8, count: usize,
        indices: *mut usize, status: *const c_int, comparison: c_int, values: *const u8, value_step: usize
    ) -> usize;
    running fn watch_one(
        patience: Patience, number: Number, size: usize, word: *const u8, comparison: c_int, value: u64
    ) -> c_int;
    running fn signal_wait(signal: *const u8, comparison: c_int, value: u64) -> u64;
    running fn signal_fetch(signal: *const u8) -> u64;
    running fn set_lock(lock: *mut u8);
    running fn test_lock(lock: *mut u8) -> c_int;
    running fn clear_lock(lock: *mut u8);

    running fn barrier(team: TeamId) -> c_int;
    running fn broadcast(
        team: TeamId, dest: *mut u8, source: *const u8, count: usize, size: usize, root: c_int, role: Root
    ) -> c_int;
    running fn collect(team: TeamId, dest: *mut u8, source: *const u8, count: usize, size: usize) -> c_int;
    running fn fcollect(team: TeamId, dest: *mut u8, source: *const u8, count: usize, size: usize) -> c_int;
    running fn alltoall(
        team: TeamId, dest: *mut u8, source: *const u8, dest_stride: isize, source_stride: isize,
        count: usize, size: usize
    ) -> c_int;
    running fn reduce(
        team: TeamId, dest: *mut u8, source: *const u8, count: usize, size: usize, number: Number,
        reduction: Reduction, combiner: Combiner
    ) -> c_int;
}
