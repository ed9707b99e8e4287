//! The type of a buffer's elements: compared between images by a fingerprint, and named in reports.

use std::any::{TypeId, type_name};
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
};

/// The types that this process has sent, each at or after the place of its fingerprint.
static SENT: [OnceLock<(u64, &Element)>; 1024] = [const { OnceLock::new() }; _];

/// The fingerprint that was last entered for each place.
static ENTERED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

/// An element type.
pub(crate) struct Element {
    name: fn() -> &'static str,
    id: TypeId,
    pub size: usize,
}

impl Element {
    #[inline(always)]
    pub fn of<T: 'static>() -> &'static Self {
        &const { Self { name: type_name::<T>, id: TypeId::of::<T>(), size: size_of::<T>() } }
    }

    pub fn name(&self) -> &'static str {
        (self.name)()
    }

    /// The same on every node, since all run one build.
    #[inline(always)]
    pub fn fingerprint(&self) -> u64 {
        struct Mixer(u64);
        impl Hasher for Mixer {
            fn finish(&self) -> u64 {
                self.0
            }
            fn write(&mut self, bytes: &[u8]) {
                bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
            }
            #[inline(always)]
            fn write_u64(&mut self, word: u64) {
                self.0 = mix(self.0, word);
            }
        }
        let mut mixer = Mixer(0);
        self.id.hash(&mut mixer);
        mixer.finish()
    }

    /// The fingerprint, for a message to carry. From now on [`Self::known`] has the name.
    #[inline(always)]
    pub fn publish(&'static self) -> u64 {
        let fingerprint = self.fingerprint();
        if ENTERED[fingerprint as usize % ENTERED.len()].load(Acquire) != fingerprint {
            self.enter(fingerprint);
        }
        fingerprint
    }

    /// In a full table, the type stays nameless.
    #[cold]
    fn enter(&'static self, fingerprint: u64) {
        let mut places =
            (0..SENT.len()).map(|step| &SENT[(fingerprint as usize).wrapping_add(step) % SENT.len()]);
        places.any(|place| place.get_or_init(|| (fingerprint, self)).0 == fingerprint);
        ENTERED[fingerprint as usize % ENTERED.len()].store(fingerprint, Release);
    }

    /// The fingerprints and names of Rust's numbers, and of the types that this process has sent.
    pub fn known() -> impl Iterator<Item = (u64, &'static str)> {
        macro_rules! elements {
            ($($number:ty)*) => { [$(Self::of::<$number>()),*] };
        }
        let numbers = elements!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
        let sent = SENT.iter().filter_map(|place| Some(place.get()?.1));
        numbers.into_iter().chain(sent).map(|element| (element.fingerprint(), element.name()))
    }
}

impl PartialEq for Element {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// Folds `word` into a hash. One-to-one in either argument, so a single difference always shows.
///
/// A program can make two of them cancel, so no safety may rest on it.
#[inline(always)]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    let mixed = (hash ^ word).wrapping_add(0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ (mixed >> 32)
}
