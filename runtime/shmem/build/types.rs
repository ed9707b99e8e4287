//! The element types, and the sets of them that the specification's tables list.

/// A type's name in functions, its name in C, and the basic type that it is on 64-bit Linux.
const TYPES: &[(&str, &str, &str)] = &[
    ("float", "float", "float"),
    ("double", "double", "double"),
    ("longdouble", "long double", "longdouble"),
    ("complexf", "float _Complex", "complexf"),
    ("complexd", "double _Complex", "complexd"),
    ("char", "char", "char"),
    ("schar", "signed char", "schar"),
    ("short", "short", "short"),
    ("int", "int", "int"),
    ("long", "long", "long"),
    ("longlong", "long long", "longlong"),
    ("uchar", "unsigned char", "uchar"),
    ("ushort", "unsigned short", "ushort"),
    ("uint", "unsigned int", "uint"),
    ("ulong", "unsigned long", "ulong"),
    ("ulonglong", "unsigned long long", "ulonglong"),
    ("int8", "int8_t", "schar"),
    ("int16", "int16_t", "short"),
    ("int32", "int32_t", "int"),
    ("int64", "int64_t", "long"),
    ("uint8", "uint8_t", "uchar"),
    ("uint16", "uint16_t", "ushort"),
    ("uint32", "uint32_t", "uint"),
    ("uint64", "uint64_t", "ulong"),
    ("size", "size_t", "ulong"),
    ("ptrdiff", "ptrdiff_t", "long"),
];

pub const FLOATS: &str = "float double";
pub const LONG_DOUBLE: &str = "longdouble";
pub const COMPLEX: &str = "complexf complexd";
/// The integers that have bitwise atomics.
pub const BITWISE: &str = "uint ulong ulonglong int32 int64 uint32 uint64";
/// The other integers that have atomics.
pub const ARITHMETIC: &str = "int long longlong size ptrdiff";
pub const SHORTS: &str = "short ushort";
/// The remaining integers.
pub const NARROW: &str = "char schar uchar int8 int16 uint8 uint16";
/// The integers that have bitwise reductions, besides [`BITWISE`].
pub const NARROW_BITWISE: &str = "uchar ushort int8 int16 uint8 uint16 size";
/// The integers of the deprecated reductions.
pub const OLD_REDUCED: &str = "short int long longlong uchar ushort uint ulong ulonglong";
/// Functions for untyped elements end in a number of bits, or in `mem` for bytes.
pub const SIZES: &str = "8 16 32 64 128";
pub const BYTES: &str = "mem";
pub const OLD_SIZES: &str = "32 64";

/// What a function moves.
#[derive(Clone)]
pub struct Element {
    pub name: &'static str,
    pub c: &'static str,
    /// The bytes in it, as a C expression.
    pub size: String,
    /// `None` if it is untyped.
    pub basic: Option<&'static str>,
}

impl Element {
    pub fn named(name: &'static str) -> Self {
        match TYPES.iter().find(|(known, ..)| *known == name) {
            Some(&(_, c, basic)) => Self { name, c, size: format!("sizeof({c})"), basic: Some(basic) },
            None => {
                let bits =
                    if matches!(name, BYTES | "") { 8 } else { name.parse().expect("a type or a size") };
                Self { name, c: "void", size: (bits / 8).to_string(), basic: None }
            }
        }
    }
}
