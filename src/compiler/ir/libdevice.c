/* One row for each function. As in numba, unsigned integers travel in the signed type of their size. */
#include "compiler/ir/libdevice.h"

#include <stddef.h>
#include <string.h>

hd_scalar hd_signature_scalar(char letter)
{
    static const char letters[] = "silhfd";
    static const hd_scalar scalars[] = {HD_I16, HD_I32, HD_I64, HD_F16, HD_F32, HD_F64};
    return scalars[strchr(letters, letter) - letters];
}

/* clang-format off */
#define ROW(name, signature, text) {name, signature, text, NULL}
/* A function of float64, and the same with `f` for float32. */
#define REAL1(name, text) ROW(name, "dd", text), ROW(name "f", "ff", text)
#define REAL2(name, text) ROW(name, "ddd", text), ROW(name "f", "fff", text)
#define LIBM1(name) REAL1(name, "@" name "($0)")
#define LIBM2(name) REAL2(name, "@" name "($0, $1)")
#define OWN1(name) REAL1(name, "hd_" name "($0)")
/* In each direction of rounding, which is the piece's first argument. */
#define DIRECTED(name, signature, piece, arguments)                   \
    ROW(name "_rn", signature, piece "(FE_TONEAREST, " arguments ")"),  \
    ROW(name "_rz", signature, piece "(FE_TOWARDZERO, " arguments ")"), \
    ROW(name "_ru", signature, piece "(FE_UPWARD, " arguments ")"),     \
    ROW(name "_rd", signature, piece "(FE_DOWNWARD, " arguments ")")
#define ROUNDED(name, signature, arguments) DIRECTED(name, signature, "hd_rounded_$R", arguments)
#define ROUNDED1(name, arguments) ROUNDED("d" name, "dd", arguments), ROUNDED("f" name, "ff", arguments)
#define ROUNDED2(name, arguments) ROUNDED("d" name, "ddd", arguments), ROUNDED("f" name, "fff", arguments)
#define TO_REAL(name, signature, from) DIRECTED(name, signature, "hd_converted_$R", "(" from ")$0")
#define TO_INTEGER(name, signature, to)                            \
    ROW(name "_rn", signature, "hd_$T_to_" to "(@rint($0))"),      \
    ROW(name "_rz", signature, "hd_$T_to_" to "($0)"),             \
    ROW(name "_ru", signature, "hd_$T_to_" to "(@ceil($0))"),      \
    ROW(name "_rd", signature, "hd_$T_to_" to "(@floor($0))")

const hd_libdevice_function hd_libdevice[] = {
    LIBM1("acos"), LIBM1("acosh"), LIBM1("asin"), LIBM1("asinh"), LIBM1("atan"), LIBM1("atanh"), LIBM1("cbrt"),
    LIBM1("ceil"), LIBM1("cos"), LIBM1("cosh"), LIBM1("erf"), LIBM1("erfc"), LIBM1("exp"), LIBM1("exp2"),
    LIBM1("expm1"), LIBM1("fabs"), LIBM1("floor"), LIBM1("lgamma"), LIBM1("log"), LIBM1("log10"),
    LIBM1("log1p"), LIBM1("log2"), LIBM1("logb"), LIBM1("nearbyint"), LIBM1("rint"), LIBM1("round"),
    LIBM1("sin"), LIBM1("sinh"), LIBM1("sqrt"), LIBM1("tan"), LIBM1("tanh"), LIBM1("tgamma"), LIBM1("trunc"),
    LIBM2("atan2"), LIBM2("copysign"), LIBM2("fdim"), LIBM2("fmod"), LIBM2("hypot"), LIBM2("nextafter"),
    LIBM2("pow"), LIBM2("remainder"),
    OWN1("cospi"), OWN1("sinpi"), OWN1("erfcinv"), OWN1("erfcx"), OWN1("erfinv"), OWN1("normcdf"),

    REAL1("normcdfinv", "0 - 1.4142135623730951 * hd_erfcinv(2.0 * $0)"),
    REAL1("exp10",      "__builtin_pow(10, $0)"),
    REAL1("rcbrt",      "1 / __builtin_cbrt($0)"),
    REAL1("rsqrt",      "1 / __builtin_sqrt($0)"),
    REAL1("j0",         "hd_bessel_j(0, $0)"),
    REAL1("j1",         "hd_bessel_j(1, $0)"),
    REAL1("y0",         "hd_bessel_y(0, $0)"),
    REAL1("y1",         "hd_bessel_y(1, $0)"),
    REAL2("fmax",       "hd_max_$T($0, $1)"),
    REAL2("fmin",       "hd_min_$T($0, $1)"),
    ROW("jn",        "did",  "hd_bessel_j($0, $1)"),  ROW("jnf",      "fif",  "hd_bessel_j($0, $1)"),
    ROW("yn",        "did",  "hd_bessel_y($0, $1)"),  ROW("ynf",      "fif",  "hd_bessel_y($0, $1)"),
    ROW("fma",       "dddd", "@fma($0, $1, $2)"),     ROW("fmaf",     "ffff", "@fma($0, $1, $2)"),
    ROW("ldexp",     "ddi",  "@ldexp($0, $1)"),       ROW("ldexpf",   "ffi",  "@ldexp($0, $1)"),
    ROW("scalbn",    "ddi",  "@ldexp($0, $1)"),       ROW("scalbnf",  "ffi",  "@ldexp($0, $1)"),
    ROW("powi",      "ddi",  "hd_power_$T($0, $1)"),  ROW("powif",    "ffi",  "hd_power_$T($0, $1)"),
    ROW("ilogb",     "id",   "hd_ilogb($0)"),         ROW("ilogbf",   "if",   "hd_ilogb($0)"),
    ROW("isfinited", "id",   "$0 - $0 == 0"),         ROW("finitef",  "if",   "$0 - $0 == 0"),
    ROW("isinfd",    "id",   "!!__builtin_isinf($0)"), ROW("isinff",  "if",   "!!__builtin_isinf($0)"),
    ROW("isnand",    "id",   "$0 != $0"),             ROW("isnanf",   "if",   "$0 != $0"),
    ROW("signbitd",  "id",   "@copysign(1, $0) < 0"), ROW("signbitf", "if",   "@copysign(1, $0) < 0"),
    ROW("llrint",    "ld",   "hd_$T_to_i64(@rint($0))"),  ROW("llrintf",  "lf", "hd_$T_to_i64(@rint($0))"),
    ROW("llround",   "ld",   "hd_$T_to_i64(@round($0))"), ROW("llroundf", "lf", "hd_$T_to_i64(@round($0))"),
    ROW("saturatef", "ff",   "$0 > 1 ? 1 : $0 > 0 ? $0 : 0"),
    ROW("frsqrt_rn", "ff",   "1 / __builtin_sqrt($0)"),
    {"_quotient",    "idd",  "hd_quotient_$T($0, $1)", "hd_quotient_$T($0, $1)"},
    {"_quotientf",   "iff",  "hd_quotient_$T($0, $1)", "hd_quotient_$T($0, $1)"},

    /* A GPU approximates these. */
    ROW("fast_cosf",     "ff",  "@cos($0)"),
    ROW("fast_sinf",     "ff",  "@sin($0)"),
    ROW("fast_tanf",     "ff",  "@tan($0)"),
    ROW("fast_expf",     "ff",  "@exp($0)"),
    ROW("fast_exp10f",   "ff",  "@pow(10, $0)"),
    ROW("fast_logf",     "ff",  "@log($0)"),
    ROW("fast_log2f",    "ff",  "@log2($0)"),
    ROW("fast_log10f",   "ff",  "@log10($0)"),
    ROW("fast_powf",     "fff", "__builtin_exp2($1 * __builtin_log2($0))"),
    ROW("fast_fdividef", "fff", "@fabs($1) > 0x1p126F ? $0 * (0 / $1) : $0 / $1"),

    ROUNDED2("add", "'+', $0, $1, 0"),         ROUNDED("fsub", "fff", "'+', $0, -$1, 0"),
    ROUNDED2("mul", "'*', $0, $1, 0"),         ROUNDED2("div", "'/', $0, $1, 0"),
    ROUNDED1("rcp", "'/', 1, $0, 0"),          ROUNDED1("sqrt", "'r', $0, 0, 0"),
    ROUNDED("fma", "dddd", "'f', $0, $1, $2"), ROUNDED("fmaf", "ffff", "'f', $0, $1, $2"),

    TO_REAL("double2float", "fd", "f64"),
    TO_REAL("int2float", "fi", "i32"),     TO_REAL("uint2float", "fi", "u32"),
    TO_REAL("ll2float", "fl", "i64"),      TO_REAL("ull2float", "fl", "u64"),
    TO_REAL("ll2double", "dl", "i64"),     TO_REAL("ull2double", "dl", "u64"),
    ROW("int2double_rn", "di", "$0"),      ROW("uint2double_rn", "di", "(u32)$0"),
    TO_INTEGER("float2int", "if", "i32"),  TO_INTEGER("float2uint", "if", "u32"),
    TO_INTEGER("float2ll", "lf", "i64"),   TO_INTEGER("float2ull", "lf", "u64"),
    TO_INTEGER("double2int", "id", "i32"), TO_INTEGER("double2uint", "id", "u32"),
    TO_INTEGER("double2ll", "ld", "i64"),  TO_INTEGER("double2ull", "ld", "u64"),

    ROW("float2half_rn",      "sf",  "hd_double_to_half($0)"),
    ROW("half2float",         "fs",  "hd_half_to_float($0)"),
    ROW("float_as_int",       "if",  "hd_to_bits_$T($0)"),
    ROW("int_as_float",       "fi",  "hd_from_bits_$R($0)"),
    ROW("double_as_longlong", "ld",  "hd_to_bits_$T($0)"),
    ROW("longlong_as_double", "dl",  "hd_from_bits_$R($0)"),
    ROW("double2hiint",       "id",  "hd_to_bits_$T($0) >> 32"),
    ROW("double2loint",       "id",  "hd_to_bits_$T($0)"),
    ROW("hiloint2double",     "dii", "hd_from_bits_$R((u64)$0 << 32 | (u32)$1)"),

    ROW("abs",    "ii",  "$0 < 0 ? -($U)$0 : $0"),    ROW("llabs",    "ll",  "$0 < 0 ? -($U)$0 : $0"),
    ROW("brev",   "ii",  "hd_reverse_bits_$U($0)"),   ROW("brevll",   "ll",  "hd_reverse_bits_$U($0)"),
    ROW("clz",    "ii",  "hd_leading_zeros_$U($0)"),  ROW("clzll",    "il",  "hd_leading_zeros_$U($0)"),
    ROW("ffs",    "ii",  "__builtin_ffs($0)"),        ROW("ffsll",    "il",  "__builtin_ffsll($0)"),
    ROW("popc",   "ii",  "__builtin_popcount($0)"),   ROW("popcll",   "il",  "__builtin_popcountll($0)"),
    ROW("max",    "iii", "hd_max_$T($0, $1)"),        ROW("llmax",    "lll", "hd_max_$T($0, $1)"),
    ROW("min",    "iii", "hd_min_$T($0, $1)"),        ROW("llmin",    "lll", "hd_min_$T($0, $1)"),
    ROW("umax",   "iii", "hd_max_$U($0, $1)"),        ROW("ullmax",   "lll", "hd_max_$U($0, $1)"),
    ROW("umin",   "iii", "hd_min_$U($0, $1)"),        ROW("ullmin",   "lll", "hd_min_$U($0, $1)"),
    ROW("hadd",      "iii",  "((i64)$0 + $1) >> 1"),
    ROW("rhadd",     "iii",  "((i64)$0 + $1 + 1) >> 1"),
    ROW("uhadd",     "iii",  "((u64)(u32)$0 + (u32)$1) >> 1"),
    ROW("urhadd",    "iii",  "((u64)(u32)$0 + (u32)$1 + 1) >> 1"),
    ROW("mul24",     "iii",  "(i64)((i32)((u32)$0 << 8) >> 8) * ((i32)((u32)$1 << 8) >> 8)"),
    ROW("umul24",    "iii",  "($0 & 0xffffffU) * ($1 & 0xffffffU)"),
    ROW("mulhi",     "iii",  "(i64)$0 * $1 >> 32"),
    ROW("umulhi",    "iii",  "(u64)(u32)$0 * (u32)$1 >> 32"),
    ROW("mul64hi",   "lll",  "(__int128)$0 * $1 >> 64"),
    ROW("umul64hi",  "lll",  "(unsigned __int128)(u64)$0 * (u64)$1 >> 64"),
    ROW("sad",       "iiii", "(u32)hd_max_$T($0, $1) - hd_min_$T($0, $1) + $2"),
    ROW("usad",      "iiii", "hd_max_$U($0, $1) - hd_min_$U($0, $1) + $2"),
    ROW("byte_perm", "iiii", "hd_pick_bytes((u64)$1 << 32 | (u32)$0, $2)"),
    {0},
};
/* clang-format on */
