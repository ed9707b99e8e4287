//! State for each of many peers, found by index.

/// A `T` for every index. Memory is taken only up to the highest that has been used.
#[derive(Default)]
pub(crate) struct Dense<T>(Vec<T>);

impl<T: Default> Dense<T> {
    #[inline(always)]
    pub fn at(&mut self, index: usize) -> &mut T {
        if index < self.0.len() {
            return &mut self.0[index];
        }
        self.grow(index)
    }

    #[cold]
    fn grow(&mut self, index: usize) -> &mut T {
        self.0.resize_with(index + 1, T::default);
        &mut self.0[index]
    }
}
