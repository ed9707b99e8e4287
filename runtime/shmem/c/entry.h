/* The terms in which `build/table.rs` writes the functions of OpenSHMEM. */
#include "internal.h"

/* Every function starts with this. */
#define ENTER(index, context) \
    __attribute__((unused)) const uint64_t token = TOKEN(index); \
    __attribute__((unused)) const shmem_ctx_t CTX = context
#define ALIAS(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)));

#define CALL(service, ...) SERVE(service, token, ##__VA_ARGS__)
#define ACTIVE_SET \
    (PE_start == 0 && logPE_stride == 0 && PE_size == parweave_pes \
         ? SHMEM_TEAM_WORLD \
         : parweave_services.active_set(parweave_pe, token, PE_start, logPE_stride, PE_size))
#define GIVE(place, value) ({ int given = (value); if (place) *(place) = given; })

#define NUMBER(type) \
    _Generic((type)0, float: Number_Float, double: Number_Float, long double: Number_Other, \
             float _Complex: Number_Other, double _Complex: Number_Other, \
             default: __real__(type)-1 < 1 ? Number_Signed : Number_Unsigned)

#define BITS(type, word, value) ((union { type typed; word bits; }){value}.bits)
#define UPDATE(type, update, word, value, expected, old, finish) \
    (sizeof(type) == 4 ? CALL(update32, CTX, word, pe, Update_##update, BITS(type, uint32_t, value), \
                              BITS(type, uint32_t, expected), old, Finish_##finish) \
                       : CALL(update64, CTX, word, pe, Update_##update, BITS(type, uint64_t, value), \
                              BITS(type, uint64_t, expected), old, Finish_##finish))
#define FETCHING(type, update, word, value, expected) \
    type old; \
    UPDATE(type, update, word, value, expected, &old, Now); \
    return old

#define WATCH(patience, quorum, words, ...) \
    CALL(watch, Patience_##patience, Quorum_##quorum, NUMBER(__typeof__(*words)), sizeof *words, words, __VA_ARGS__)

#define WATCH_ONE(patience, comparison) \
    CALL(watch_one, Patience_##patience, NUMBER(__typeof__(*ivar)), sizeof *ivar, ivar, comparison, cmp_value)

/* The operators on the types that Rust lacks. */
#define DEFINE_COMBINER(name, type, result) \
    static inline void name(void *into, const void *other) { \
        type a, b; \
        __builtin_memcpy(&a, into, sizeof a); \
        __builtin_memcpy(&b, other, sizeof b); \
        a = result; \
        __builtin_memcpy(into, &a, sizeof a); \
    }
#define DEFINE_ARITHMETIC(operator, result) \
    DEFINE_COMBINER(operator##_long_double, long double, result) \
    DEFINE_COMBINER(operator##_complex_float, float _Complex, result) \
    DEFINE_COMBINER(operator##_complex_double, double _Complex, result)
DEFINE_ARITHMETIC(Sum, a + b)
DEFINE_ARITHMETIC(Prod, a * b)
/* As in the runtime, a NaN wins. */
DEFINE_COMBINER(Max_long_double, long double, b > a || b != b ? b : a)
DEFINE_COMBINER(Min_long_double, long double, b < a || b != b ? b : a)

#define COMBINER(operator, type) COMBINER_##operator(operator, type)
#define COMBINER_Sum(operator, type) \
    _Generic((type)0, long double: operator##_long_double, float _Complex: operator##_complex_float, \
             double _Complex: operator##_complex_double, default: 0)
#define COMBINER_Prod COMBINER_Sum
#define COMBINER_Max(operator, type) _Generic((type)0, long double: operator##_long_double, default: 0)
#define COMBINER_Min COMBINER_Max
#define COMBINER_And(operator, type) 0
#define COMBINER_Or COMBINER_And
#define COMBINER_Xor COMBINER_And
