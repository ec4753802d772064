/* scalar.h: the machine types that instructions work on, and numba's rules for mixing them. */
#ifndef HD_COMPILER_SCALAR_H
#define HD_COMPILER_SCALAR_H

#include <stdbool.h>
#include <stdint.h>

/* clang-format off */
/*    id    user's name  C name    bytes  NumPy's kind */
#define HD_SCALARS(X)                      \
    X(BOOL, "bool",      "bool",   1, 'b') \
    X(I8,   "int8",      "i8",     1, 'i') \
    X(I16,  "int16",     "i16",    2, 'i') \
    X(I32,  "int32",     "i32",    4, 'i') \
    X(I64,  "int64",     "i64",    8, 'i') \
    X(U8,   "uint8",     "u8",     1, 'u') \
    X(U16,  "uint16",    "u16",    2, 'u') \
    X(U32,  "uint32",    "u32",    4, 'u') \
    X(U64,  "uint64",    "u64",    8, 'u') \
    X(F16,  "float16",   "f16",    2, 'f') \
    X(BF16, "bfloat16",  "bf16",   2, 'f') \
    X(F32,  "float32",   "f32",    4, 'f') \
    X(F64,  "float64",   "f64",    8, 'f') \
    X(PTR,  "pointer",   "ptr",    8, 'p') \
    X(QUAD, "quad",      "hd_quad", 16, 'q') /* four words that are loaded or stored at once */ \
    X(VOID, "void",      "void",   0, 'v') \
    X(ANY,  "untyped",   "",       0, 'a')
/* clang-format on */

#define HD_AS_SCALAR(id, ...) HD_##id,
typedef enum { HD_SCALARS(HD_AS_SCALAR) HD_SCALAR_COUNT } hd_scalar;
enum { HD_NUMBER_COUNT = HD_PTR }; /* the types before HD_PTR are the numbers */

typedef struct {
    const char *name, *c_name;
    int size;
    char kind;
} hd_scalar_info;
extern const hd_scalar_info hd_scalars[HD_SCALAR_COUNT];

static inline const char *hd_c_type(hd_scalar type)
{
    return hd_scalars[type].c_name;
}

static inline bool hd_is_signed(hd_scalar type)
{
    return hd_scalars[type].kind == 'i';
}

static inline bool hd_is_unsigned(hd_scalar type)
{
    return hd_scalars[type].kind == 'u';
}

static inline bool hd_is_integer(hd_scalar type)
{
    return hd_is_signed(type) || hd_is_unsigned(type);
}

static inline bool hd_is_float(hd_scalar type)
{
    return hd_scalars[type].kind == 'f';
}

/* float16 and bfloat16 are only stored: arithmetic on them goes through float32. */
static inline bool hd_is_half(hd_scalar type)
{
    return type == HD_F16 || type == HD_BF16;
}

/* These find a type by NumPy's kind and its size, or by its name. They give HD_VOID if there is no such
 * number. */
hd_scalar hd_scalar_of(char kind, int size);
hd_scalar hd_scalar_named(const char *name);

/* Wide enough for every value of every integer type. */
__extension__ typedef __int128 hd_wide;
hd_wide hd_scalar_min(hd_scalar type);
hd_wide hd_scalar_max(hd_scalar type);

/* The type of `a + b`. */
hd_scalar hd_scalar_arithmetic(hd_scalar a, hd_scalar b);
/* The type of a variable that is `a` on one path and `b` on another; also of `min` and of a comparison. */
hd_scalar hd_scalar_join(hd_scalar a, hd_scalar b);

/* A number is held as 64 bits: an integer extended by its sign, a float as its own bit pattern. */
hd_wide hd_bits_to_integer(hd_scalar type, uint64_t bits);
double hd_bits_to_real(hd_scalar type, uint64_t bits);
uint64_t hd_bits_of_integer(hd_scalar type, uint64_t value);
uint64_t hd_bits_of_real(hd_scalar type, double value);
/* Converts a number's bits to another type, as a kernel would at run time. */
uint64_t hd_bits_convert(hd_scalar from, hd_scalar to, uint64_t bits);

#endif
