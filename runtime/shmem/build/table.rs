//! Every function of OpenSHMEM 1.5: its declaration, and its body in the terms of `c/entry.h`.
//!
//! A name in angle brackets takes its element's name: `<put>_nbi` is `shmem_int_put_nbi` and `shmem_put32_nbi`.
//! `TYPE` and `SIZE` are the element's type and its size. `{a,b}` makes one function with each word, in step,
//! and `OP` is that word with a capital. `SET` is the parameters of an active set, and `CTX` the context.

use crate::types::*;

pub struct Family {
    /// Lists of element names.
    pub elements: &'static [&'static str],
    /// Whether each function also has a form that takes a context.
    pub has_contexts: bool,
    /// Whether each has a form that chooses by the type of its argument.
    pub is_generic: bool,
    pub functions: &'static [(&'static str, &'static str)],
}

const PLAIN: Family = Family { elements: &[""], has_contexts: false, is_generic: false, functions: &[] };
const GENERIC: Family = Family { is_generic: true, ..PLAIN };
const ONE_SIDED: Family = Family { has_contexts: true, ..GENERIC };

const STANDARD: &[&str] = &[FLOATS, LONG_DOUBLE, ARITHMETIC, BITWISE, SHORTS, NARROW];

const REDUCE: &str =
    "return CALL(reduce, team, dest, source, nreduce, SIZE, NUMBER(TYPE), Reduction_OP, COMBINER(OP, TYPE));";
const TO_ALL: &str =
    "CALL(reduce, ACTIVE_SET, dest, source, nreduce, SIZE, NUMBER(TYPE), Reduction_OP, COMBINER(OP, TYPE));";

macro_rules! reductions {
    ($operators:literal, $elements:expr) => {
        Family {
            elements: $elements,
            functions: &[(
                concat!(
                    "int <",
                    $operators,
                    ">_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nreduce)"
                ),
                REDUCE,
            )],
            ..GENERIC
        }
    };
    (old $operators:literal, $elements:expr) => {
        Family {
            elements: $elements,
            functions: &[(
                concat!(
                    "void <",
                    $operators,
                    ">_to_all(TYPE *dest, const TYPE *source, int nreduce, SET, TYPE *pWrk, long *pSync)"
                ),
                TO_ALL,
            )],
            ..PLAIN
        }
    };
}

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { functions: &[
        ("void init(void)", "CALL(init, SHMEM_THREAD_SINGLE);"),
        ("int init_thread(int requested, int *provided)", "GIVE(provided, CALL(init, requested)); return 0;"),
        ("void query_thread(int *provided)", "GIVE(provided, CALL(thread_level));"),
        ("void finalize(void)", "CALL(finalize);"),
        ("void global_exit(int status)", "CALL(global_exit, status); __builtin_unreachable();"),
        ("int my_pe(void)", "return CALL(my_pe);"),
        ("int n_pes(void)", "return CALL(n_pes);"),
        ("int pe_accessible(int pe)", "return CALL(pe_accessible, pe);"),
        ("int addr_accessible(const void *addr, int pe)", "return CALL(addr_accessible, addr, pe);"),
        ("void *ptr(const void *dest, int pe)", "return CALL(pointer, SHMEM_TEAM_WORLD, dest, pe);"),
        // From version 1.6.
        ("void *team_ptr(shmem_team_t team, const void *dest, int pe)", "return CALL(pointer, team, dest, pe);"),
        ("void info_get_version(int *major, int *minor)", "GIVE(major, SHMEM_MAJOR_VERSION); GIVE(minor, SHMEM_MINOR_VERSION);"),
        ("void info_get_name(char *name)", "__builtin_strcpy(name, SHMEM_VENDOR_STRING);"),
        ("void pcontrol(int level, ...)", ""),

        ("void *malloc(size_t size)", "return CALL(allocate, 1, size, 1, 0);"),
        ("void *malloc_with_hints(size_t size, long hints)", "return CALL(allocate, 1, size, 1, 0);"),
        ("void *calloc(size_t count, size_t size)", "return CALL(allocate, count, size, 1, 1);"),
        ("void *align(size_t alignment, size_t size)", "return CALL(allocate, 1, size, alignment, 0);"),
        ("void *realloc(void *ptr, size_t size)", "return CALL(reallocate, ptr, size);"),
        ("void free(void *ptr)", "CALL(release, ptr);"),

        ("int team_{my_pe,n_pes}(shmem_team_t team)", "return CALL(team_{my_pe,n_pes}, team);"),
        ("int team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)", "return CALL(team_config, team, config_mask, config);"),
        ("int team_translate_pe(shmem_team_t src_team, int src_pe, shmem_team_t dest_team)", "return CALL(team_translate, src_team, src_pe, dest_team);"),
        ("int team_split_strided(shmem_team_t parent_team, int start, int stride, int size, const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)",
            "return CALL(split_strided, parent_team, start, stride, size, config, config_mask, new_team);"),
        ("int team_split_2d(shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team, \
            const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)",
            "return CALL(split_2d, parent_team, xrange, xaxis_config, xaxis_mask, xaxis_team, yaxis_config, yaxis_mask, yaxis_team);"),
        ("void team_destroy(shmem_team_t team)", "CALL(team_destroy, team);"),
        ("int ctx_create(long options, shmem_ctx_t *ctx)", "return CALL(context_create, SHMEM_TEAM_WORLD, options, ctx);"),
        ("int team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)", "return CALL(context_create, team, options, ctx);"),
        ("void ctx_destroy(shmem_ctx_t ctx)", "CALL(context_destroy, ctx);"),
        ("int ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)", "return CALL(context_team, ctx, team);"),

        ("void {fence,quiet}(void)", "CALL({fence,quiet}, SHMEM_CTX_DEFAULT);"),
        ("void ctx_{fence,quiet}(shmem_ctx_t ctx)", "CALL({fence,quiet}, ctx);"),
        ("void {barrier,sync}_all(void)", "CALL(barrier, SHMEM_TEAM_WORLD);"),
        ("int team_sync(shmem_team_t team)", "return CALL(barrier, team);"),
        ("uint64_t signal_fetch(const uint64_t *sig_addr)", "return CALL(signal_fetch, sig_addr);"),
        ("uint64_t signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value)", "return CALL(signal_wait, sig_addr, cmp, cmp_value);"),
        ("void {set,clear}_lock(long *lock)", "CALL({set,clear}_lock, lock);"),
        ("int test_lock(long *lock)", "return CALL(test_lock, lock);"),

        // Deprecated. A name that starts with `=` takes no prefix.
        ("void =start_pes(int npes)", "CALL(init, SHMEM_THREAD_SINGLE);"),
        ("int =_{my_pe,num_pes}(void)", "return CALL({my_pe,n_pes});"),
        ("void *=shmalloc(size_t size)", "return CALL(allocate, 1, size, 1, 0);"),
        ("void *=shmemalign(size_t alignment, size_t size)", "return CALL(allocate, 1, size, alignment, 0);"),
        ("void *=shrealloc(void *ptr, size_t size)", "return CALL(reallocate, ptr, size);"),
        ("void =shfree(void *ptr)", "CALL(release, ptr);"),
        ("void {barrier,sync}(SET, long *pSync)", "CALL(barrier, ACTIVE_SET);"),
        ("void wait_until(long *ivar, int cmp, long cmp_value)", "WATCH_ONE(Wait, cmp);"),
        ("void wait(long *ivar, long cmp_value)", "WATCH_ONE(Wait, SHMEM_CMP_NE);"),
        ("long swap(long *dest, long value, int pe)", "FETCHING(long, Swap, dest, value, 0);"),
        // Caches are coherent, so these have nothing to do.
        ("void {clear_cache_inv,set_cache_inv,udcflush}(void)", ""),
        ("void {clear_cache_line_inv,set_cache_line_inv,udcflush_line}(void *dest)", ""),
    ], ..PLAIN },

    // A put has copied its data when it returns, so its non-blocking form is the same.
    Family { elements: &[FLOATS, LONG_DOUBLE, ARITHMETIC, BITWISE, SHORTS, NARROW, SIZES, BYTES], functions: &[
        ("void <put>{,_nbi}(TYPE *dest, const TYPE *source, size_t nelems, int pe)", "CALL(put, CTX, dest, source, nelems, SIZE, pe);"),
        ("void <get>{,_nbi}(TYPE *dest, const TYPE *source, size_t nelems, int pe)", "CALL(get, CTX, dest, source, nelems, SIZE, pe, Finish_{Now,ByQuiet});"),
        ("void <put>_signal{,_nbi}(TYPE *dest, const TYPE *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)",
            "CALL(put_signal, CTX, dest, source, nelems, SIZE, sig_addr, signal, sig_op, pe);"),
    ], ..ONE_SIDED },
    Family { elements: STANDARD, functions: &[
        ("void <p>(TYPE *dest, TYPE value, int pe)", "CALL(put, CTX, dest, &value, 1, SIZE, pe);"),
        ("TYPE <g>(const TYPE *source, int pe)", "TYPE value; CALL(get, CTX, &value, source, 1, SIZE, pe, Finish_Now); return value;"),
    ], ..ONE_SIDED },
    Family { elements: &[FLOATS, LONG_DOUBLE, ARITHMETIC, BITWISE, SHORTS, NARROW, SIZES], functions: &[
        ("void <{iput,iget}>(TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)",
            "CALL({put,get}_strided, CTX, dest, source, dst, sst, nelems, SIZE, pe);"),
    ], ..ONE_SIDED },

    Family { elements: &[FLOATS, ARITHMETIC, BITWISE], functions: &[
        ("TYPE <atomic_fetch>(const TYPE *source, int pe)", "FETCHING(TYPE, Fetch, source, 0, 0);"),
        ("void <atomic_fetch_nbi>(TYPE *fetch, const TYPE *source, int pe)", "UPDATE(TYPE, Fetch, source, 0, 0, fetch, ByQuiet);"),
        ("void <atomic_set>(TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, Swap, dest, value, 0, 0, Now);"),
        ("TYPE <atomic_swap>(TYPE *dest, TYPE value, int pe)", "FETCHING(TYPE, Swap, dest, value, 0);"),
        ("void <atomic_swap_nbi>(TYPE *fetch, TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, Swap, dest, value, 0, fetch, ByQuiet);"),
    ], ..ONE_SIDED },
    Family { elements: &[ARITHMETIC, BITWISE], functions: &[
        ("TYPE <atomic_compare_swap>(TYPE *dest, TYPE cond, TYPE value, int pe)", "FETCHING(TYPE, CompareSwap, dest, value, cond);"),
        ("void <atomic_compare_swap_nbi>(TYPE *fetch, TYPE *dest, TYPE cond, TYPE value, int pe)", "UPDATE(TYPE, CompareSwap, dest, value, cond, fetch, ByQuiet);"),
        ("void <atomic_inc>(TYPE *dest, int pe)", "UPDATE(TYPE, Add, dest, 1, 0, 0, Now);"),
        ("TYPE <atomic_fetch_inc>(TYPE *dest, int pe)", "FETCHING(TYPE, Add, dest, 1, 0);"),
        ("void <atomic_fetch_inc_nbi>(TYPE *fetch, TYPE *dest, int pe)", "UPDATE(TYPE, Add, dest, 1, 0, fetch, ByQuiet);"),
        ("void <atomic_add>(TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, Add, dest, value, 0, 0, Now);"),
        ("TYPE <atomic_fetch_add>(TYPE *dest, TYPE value, int pe)", "FETCHING(TYPE, Add, dest, value, 0);"),
        ("void <atomic_fetch_add_nbi>(TYPE *fetch, TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, Add, dest, value, 0, fetch, ByQuiet);"),
    ], ..ONE_SIDED },
    Family { elements: &[BITWISE], functions: &[
        ("void <atomic_{and,or,xor}>(TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, OP, dest, value, 0, 0, Now);"),
        ("TYPE <atomic_fetch_{and,or,xor}>(TYPE *dest, TYPE value, int pe)", "FETCHING(TYPE, OP, dest, value, 0);"),
        ("void <atomic_fetch_{and,or,xor}_nbi>(TYPE *fetch, TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, OP, dest, value, 0, fetch, ByQuiet);"),
    ], ..ONE_SIDED },
    // The deprecated names of atomics.
    Family { elements: &[FLOATS, ARITHMETIC, BITWISE], functions: &[
        ("TYPE <fetch>(const TYPE *source, int pe)", "FETCHING(TYPE, Fetch, source, 0, 0);"),
        ("void <set>(TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, Swap, dest, value, 0, 0, Now);"),
        ("TYPE <swap>(TYPE *dest, TYPE value, int pe)", "FETCHING(TYPE, Swap, dest, value, 0);"),
    ], ..GENERIC },
    Family { elements: &[ARITHMETIC, BITWISE], functions: &[
        ("TYPE <cswap>(TYPE *dest, TYPE cond, TYPE value, int pe)", "FETCHING(TYPE, CompareSwap, dest, value, cond);"),
        ("void <inc>(TYPE *dest, int pe)", "UPDATE(TYPE, Add, dest, 1, 0, 0, Now);"),
        ("TYPE <finc>(TYPE *dest, int pe)", "FETCHING(TYPE, Add, dest, 1, 0);"),
        ("void <add>(TYPE *dest, TYPE value, int pe)", "UPDATE(TYPE, Add, dest, value, 0, 0, Now);"),
        ("TYPE <fadd>(TYPE *dest, TYPE value, int pe)", "FETCHING(TYPE, Add, dest, value, 0);"),
    ], ..GENERIC },

    Family { elements: &[SHORTS, ARITHMETIC, BITWISE], functions: &[
        ("void <wait_until>(TYPE *ivar, int cmp, TYPE cmp_value)", "WATCH_ONE(Wait, cmp);"),
        ("void <wait>(TYPE *ivar, TYPE cmp_value)", "WATCH_ONE(Wait, SHMEM_CMP_NE);"),
        ("int <test>(TYPE *ivar, int cmp, TYPE cmp_value)", "return WATCH_ONE(Test, cmp);"),
    ], ..GENERIC },
    Family { elements: &[SHORTS, ARITHMETIC, BITWISE], functions: &[
        ("{void,int} <{wait_until,test}_all>(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE cmp_value)",
            "{,return} WATCH({Wait,Test}, All, ivars, nelems, 0, status, cmp, &cmp_value, 0);"),
        ("size_t <{wait_until,test}_any>(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE cmp_value)",
            "return WATCH({Wait,Test}, Any, ivars, nelems, 0, status, cmp, &cmp_value, 0);"),
        ("size_t <{wait_until,test}_some>(TYPE *ivars, size_t nelems, size_t *indices, const int *status, int cmp, TYPE cmp_value)",
            "return WATCH({Wait,Test}, Some, ivars, nelems, indices, status, cmp, &cmp_value, 0);"),
        ("{void,int} <{wait_until,test}_all_vector>(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE *cmp_values)",
            "{,return} WATCH({Wait,Test}, All, ivars, nelems, 0, status, cmp, cmp_values, SIZE);"),
        ("size_t <{wait_until,test}_any_vector>(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE *cmp_values)",
            "return WATCH({Wait,Test}, Any, ivars, nelems, 0, status, cmp, cmp_values, SIZE);"),
        ("size_t <{wait_until,test}_some_vector>(TYPE *ivars, size_t nelems, size_t *indices, const int *status, int cmp, TYPE *cmp_values)",
            "return WATCH({Wait,Test}, Some, ivars, nelems, indices, status, cmp, cmp_values, SIZE);"),
    ], ..GENERIC },

    Family { elements: &[FLOATS, LONG_DOUBLE, ARITHMETIC, BITWISE, SHORTS, NARROW, BYTES], functions: &[
        ("int <broadcast>(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems, int PE_root)",
            "return CALL(broadcast, team, dest, source, nelems, SIZE, PE_root, Root_Receives);"),
        ("int <{collect,fcollect}>(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems)", "return CALL({collect,fcollect}, team, dest, source, nelems, SIZE);"),
        ("int <alltoall>(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems)", "return CALL(alltoall, team, dest, source, 1, 1, nelems, SIZE);"),
        ("int <alltoalls>(shmem_team_t team, TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)",
            "return CALL(alltoall, team, dest, source, dst, sst, nelems, SIZE);"),
    ], ..GENERIC },
    Family { elements: &[OLD_SIZES], functions: &[
        ("void <broadcast>(void *dest, const void *source, size_t nelems, int PE_root, SET, long *pSync)", "CALL(broadcast, ACTIVE_SET, dest, source, nelems, SIZE, PE_root, Root_Keeps);"),
        ("void <{collect,fcollect}>(void *dest, const void *source, size_t nelems, SET, long *pSync)", "CALL({collect,fcollect}, ACTIVE_SET, dest, source, nelems, SIZE);"),
        ("void <alltoall>(void *dest, const void *source, size_t nelems, SET, long *pSync)", "CALL(alltoall, ACTIVE_SET, dest, source, 1, 1, nelems, SIZE);"),
        ("void <alltoalls>(void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, SET, long *pSync)", "CALL(alltoall, ACTIVE_SET, dest, source, dst, sst, nelems, SIZE);"),
    ], ..PLAIN },

    reductions!("{and,or,xor}", &[BITWISE, NARROW_BITWISE]),
    reductions!("{max,min}", STANDARD),
    reductions!("{sum,prod}", &[FLOATS, LONG_DOUBLE, ARITHMETIC, BITWISE, SHORTS, NARROW, COMPLEX]),
    reductions!(old "{and,or,xor}", &[OLD_REDUCED]),
    reductions!(old "{max,min}", &[OLD_REDUCED, FLOATS, LONG_DOUBLE]),
    reductions!(old "{sum,prod}", &[OLD_REDUCED, FLOATS, LONG_DOUBLE, COMPLEX]),
];
