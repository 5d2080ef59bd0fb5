// The replacement bodies for `core`. `patching.py` reads this file; it is not compiled by itself.
//
// An `// in FILE > SCOPE > …` line applies to the functions after it. Each SCOPE is a part of the header of an enclosing
// item. A function replaces the body of each function in that scope whose header contains its signature, and adds its
// attributes. `ORIGINAL` stands for the replaced body. A body must not contain comments, because it becomes one line.

// The backend lacks the saturating and `mul_with_overflow` intrinsics. No body uses a wider type, which could need Int64.
// in num/uint_macros.rs > macro_rules! uint_impl
fn saturating_add(self, rhs: Self) -> Self {
    let sum = self.wrapping_add(rhs);
    if sum < self { Self::MAX } else { sum }
}

fn saturating_sub(self, rhs: Self) -> Self {
    if self < rhs { 0 } else { self.wrapping_sub(rhs) }
}

// `cross` is exact unless both high halves are nonzero, which is an overflow in any case.
fn overflowing_mul(self, rhs: Self) -> (Self, bool) {
    const HALF: u32 = <$SelfT>::BITS / 2;
    const MASK: $SelfT = <$SelfT>::MAX >> HALF;
    let (a0, a1, b0, b1) = (self & MASK, self >> HALF, rhs & MASK, rhs >> HALF);
    let cross = a1.wrapping_mul(b0).wrapping_add(a0.wrapping_mul(b1)).wrapping_add(a0.wrapping_mul(b0) >> HALF);
    (self.wrapping_mul(rhs), ((a1 != 0) & (b1 != 0)) | (cross > MASK))
}

// The original uses `u128`. A product of two halves plus two more halves cannot overflow.
fn carrying_mul_add(self, rhs: Self, carry: Self, add: Self) -> (Self, Self) {
    if const { Self::BITS != 64 } { ORIGINAL } else {
        const HALF: u32 = <$SelfT>::BITS / 2;
        const MASK: $SelfT = <$SelfT>::MAX >> HALF;
        let (a0, a1, b0, b1) = (self & MASK, self >> HALF, rhs & MASK, rhs >> HALF);
        let low = a0 * b0 + (carry & MASK) + (add & MASK);
        let first = a1 * b0 + (low >> HALF) + (carry >> HALF);
        let second = a0 * b1 + (first & MASK) + (add >> HALF);
        ((second << HALF) | (low & MASK), a1 * b1 + (first >> HALF) + (second >> HALF))
    }
}

// in num/int_macros.rs > macro_rules! int_impl
fn saturating_add(self, rhs: Self) -> Self {
    let sum = self.wrapping_add(rhs);
    if (self ^ sum) & (rhs ^ sum) >= 0 { sum } else if self < 0 { Self::MIN } else { Self::MAX }
}

fn saturating_sub(self, rhs: Self) -> Self {
    let difference = self.wrapping_sub(rhs);
    if (self ^ rhs) & (self ^ difference) >= 0 { difference } else if self < 0 { Self::MIN } else { Self::MAX }
}

fn saturating_neg(self) -> Self {
    if self == Self::MIN { Self::MAX } else { self.wrapping_neg() }
}

fn overflowing_mul(self, rhs: Self) -> (Self, bool) {
    let (magnitude, overflow) = self.unsigned_abs().overflowing_mul(rhs.unsigned_abs());
    let limit = if (self ^ rhs) < 0 { Self::MIN as $UnsignedT } else { Self::MAX as $UnsignedT };
    (self.wrapping_mul(rhs), overflow | (magnitude > limit))
}

// The backend gives `ctlz` of a signed type the operand's type, which is wrong unless it has 32 bits.
fn checked_ilog2(self) -> Option<u32> {
    if const { Self::BITS == 32 } { ORIGINAL } else if self <= 0 { None } else { (self as $UnsignedT).checked_ilog2() }
}

// in num/mod.rs > macro_rules! midpoint_impl > $WideT:ty, unsigned)
fn midpoint(self, rhs: $SelfT) -> $SelfT {
    if const { <$WideT>::BITS <= 64 } { ORIGINAL } else { ((self ^ rhs) >> 1) + (self & rhs) }
}

// The originals use `ControlFlow<bool>`, which needs Int8. `<=` is false for unordered elements.
// in tuple.rs > macro_rules! tuple_impls > PartialOrd for
fn lt(&self, other: &($($T,)+)) -> bool {
    $(${ignore($T)}
        if self.${index()} < other.${index()} { return true; }
        if !(self.${index()} <= other.${index()}) { return false; }
    )+
    false
}

fn le(&self, other: &($($T,)+)) -> bool {
    $(${ignore($T)}
        if self.${index()} < other.${index()} { return true; }
        if !(self.${index()} <= other.${index()}) { return false; }
    )+
    true
}

fn gt(&self, other: &($($T,)+)) -> bool {
    $(${ignore($T)}
        if self.${index()} > other.${index()} { return true; }
        if !(self.${index()} >= other.${index()}) { return false; }
    )+
    false
}

fn ge(&self, other: &($($T,)+)) -> bool {
    $(${ignore($T)}
        if self.${index()} > other.${index()} { return true; }
        if !(self.${index()} >= other.${index()}) { return false; }
    )+
    true
}

// The originals select between two `Bound`s that hold pointers.
// in ops/range.rs > RangeFrom<Idx>
fn contains<U>(&self, item: &U) -> bool {
    self.start <= *item
}

// in ops/range.rs > RangeTo<Idx>
fn contains<U>(&self, item: &U) -> bool {
    *item < self.end
}

// in ops/range.rs > RangeToInclusive<Idx>
fn contains<U>(&self, item: &U) -> bool {
    *item <= self.end
}

// in ops/range.rs > RangeInclusive<Idx>
fn contains<U>(&self, item: &U) -> bool {
    self.start <= *item && if self.exhausted { *item < self.end } else { *item <= self.end }
}

// The `raw_eq` intrinsic crashes the backend.
// in array/equality.rs > SpecArrayEq<U, N> for T
fn spec_eq(a: &[T; N], b: &[U; N]) -> bool {
    let mut index = 0;
    while index < N && a[index] == b[index] { index += 1; }
    index == N
}

// The next bodies index the array, where the originals use a slice or a pointer into it.
// in array/equality.rs > SpecArrayEq<Other, N> for T
fn spec_eq(a: &[Self; N], b: &[Other; N]) -> bool {
    let mut index = 0;
    while index < N && !(a[index] != b[index]) { index += 1; }
    index == N
}

fn spec_ne(a: &[Self; N], b: &[Other; N]) -> bool {
    !<Self as SpecArrayEq<Other, N>>::spec_eq(a, b)
}

// in array/mod.rs
fn try_from_fn<R, const N: usize, F>(cb: F) -> ChangeOutputType<R, [R::Output; N]> {
    let mut cb = cb;
    let mut array = MaybeUninit::<[R::Output; N]>::uninit();
    let mut index = 0;
    while index < N {
        match cb(index).branch() {
            ControlFlow::Continue(element) => unsafe { crate::ptr::write(&raw mut (*array.as_mut_ptr())[index], element) },
            ControlFlow::Break(residual) => {
                if const { crate::mem::needs_drop::<R::Output>() } {
                    let start = array.as_mut_ptr().cast::<R::Output>();
                    unsafe { crate::ptr::drop_in_place(crate::ptr::slice_from_raw_parts_mut(start, index)) };
                }
                return FromResidual::from_residual(residual);
            }
        }
        index += 1;
    }
    Try::from_output(unsafe { crate::ptr::read(array.as_ptr()) })
}

// in array/mod.rs > [T; N]
fn try_map<R>(self, mut f: impl FnMut(T) -> R {
    if const { crate::mem::needs_drop::<(T, R::Output)>() } { ORIGINAL } else {
        let mut array = MaybeUninit::<[R::Output; N]>::uninit();
        let mut index = 0;
        while index < N {
            let element = f(unsafe { crate::ptr::read(&self[index]) })?;
            unsafe { crate::ptr::write(&raw mut (*array.as_mut_ptr())[index], element) };
            index += 1;
        }
        Try::from_output(unsafe { crate::ptr::read(array.as_ptr()) })
    }
}

// The fields are private to this module, so the method that `next` needs is declared in a body here.
// in array/iter/iter_inner.rs > PolymorphicIter<[MaybeUninit<T>; N]>
fn empty() -> Self {
    #[allow(non_local_definitions)]
    impl<E, const M: usize> PolymorphicIter<[MaybeUninit<E>; M]> {
        #[inline]
        pub(super) fn next_by_index(&mut self) -> Option<E> {
            match self.alive.next() {
                Some(index) => Some(unsafe { ptr::read(self.data[index].as_ptr()) }),
                None => None,
            }
        }
    }
    ORIGINAL
}

// in array/iter.rs > Iterator for IntoIter<T, N>
fn next(&mut self) -> Option<Self::Item> {
    self.inner.next_by_index()
}

// The originals compare, search or copy bytes. These bodies access whole elements.
// in slice/cmp.rs > SlicePartialEq<B> for A where A: BytewiseEq<B>
fn equal_same_length(lhs: *const Self, rhs: *const B, len: usize) -> bool {
    let mut index = 0;
    while index < len && unsafe { *lhs.add(index) == *rhs.add(index) } { index += 1; }
    index == len
}

// in slice/cmp.rs > UnsignedBytewiseOrd> SliceOrd for A
fn compare(left: &[Self], right: &[Self]) -> Ordering {
    let mut index = 0;
    while index < left.len() && index < right.len() {
        match left[index].cmp(&right[index]) {
            Ordering::Equal => index += 1,
            ordering => return ordering,
        }
    }
    left.len().cmp(&right.len())
}

// in slice/cmp.rs > BytewiseEq> SliceContains for T
fn slice_contains(&self, x: &[Self]) -> bool {
    x.iter().any(|element| *element == *self)
}

// in slice/cmp.rs > macro_rules! impl_slice_contains
fn slice_contains(&self, arr: &[$t]) -> bool {
    arr.iter().any(|element| *element == *self)
}

// in ptr/mod.rs
#[rustc_allow_const_fn_unstable(const_eval_select)]
fn copy_nonoverlapping<T>(src: *const T, dst: *mut T, count: usize) {
    const_eval_select!(@capture[T] { src: *const T, dst: *mut T, count: usize }: if const { ORIGINAL } else {
        let mut index = 0;
        while index < count {
            unsafe { write(dst.add(index), read(src.add(index))) };
            index += 1;
        }
    })
}

#[rustc_allow_const_fn_unstable(const_eval_select)]
fn copy<T>(src: *const T, dst: *mut T, count: usize) {
    const_eval_select!(@capture[T] { src: *const T, dst: *mut T, count: usize }: if const { ORIGINAL } else {
        let mut step = 0;
        while step < count {
            let index = if src < dst.cast_const() { count - 1 - step } else { step };
            unsafe { write(dst.add(index), read(src.add(index))) };
            step += 1;
        }
    })
}

fn swap_nonoverlapping<T>(x: *mut T, y: *mut T, count: usize) {
    const_eval_select!(@capture[T] { x: *mut T, y: *mut T, count: usize }: if const {
        unsafe { swap_nonoverlapping_const(x, y, count) }
    } else {
        let mut index = 0;
        while index < count {
            unsafe { write(x.add(index), replace(y.add(index), read(x.add(index)))) };
            index += 1;
        }
    })
}

// in slice/rotate.rs
fn ptr_rotate<T>(left: usize, mid: *mut T, right: usize) {
    if !T::IS_ZST && left != 0 && right != 0 { unsafe { ptr_rotate_swap(left, mid, right) } }
}

// The originals are recursive. Like the CPU's, this sort is an insertion sort for up to 20 elements.
// in slice/sort/unstable/mod.rs
fn sort<T, F>(v: &mut [T], is_less: &mut F) {
    if v.len() > 20 { return heapsort::heapsort(v, is_less); }
    for end in 1..v.len() {
        let mut index = end;
        while index > 0 && is_less(&v[index], &v[index - 1]) {
            v.swap(index, index - 1);
            index -= 1;
        }
    }
}

// in slice/sort/select.rs
fn partition_at_index<T, F>(v: &mut [T], index: usize, mut is_less: F {
    assert!(index < v.len());
    crate::slice::sort::unstable::sort(v, &mut is_less);
    let (left, rest) = v.split_at_mut(index);
    let (pivot, right) = rest.split_at_mut(1);
    (left, &mut pivot[0], right)
}

// The original selects between pointers, which crashes the backend.
// in hint.rs
fn select_unpredictable<T>(condition: bool, true_val: T, false_val: T) -> T {
    if condition { true_val } else { false_val }
}

// The originals format a `&str` or a `&dyn Debug`. These bodies panic with a constant message.
// in option.rs
#[rustc_allow_const_fn_unstable(const_eval_select)]
fn expect_failed(msg: &str) -> ! {
    crate::intrinsics::const_eval_select!(@capture { msg: &str } -> !: if const #[track_caller] {
        ORIGINAL
    } else #[track_caller] {
        panic!("called `Option::expect()` on a `None` value")
    })
}

// in result.rs > impl<T, E> Result<T, E>
fn unwrap(self) -> T {
    match self { Ok(value) => value, Err(_) => panic!("called `Result::unwrap()` on an `Err` value") }
}

fn expect(self, msg: &str) -> T {
    match self { Ok(value) => value, Err(_) => panic!("called `Result::expect()` on an `Err` value") }
}

fn unwrap_err(self) -> E {
    match self { Err(error) => error, Ok(_) => panic!("called `Result::unwrap_err()` on an `Ok` value") }
}

fn expect_err(self, msg: &str) -> E {
    match self { Err(error) => error, Ok(_) => panic!("called `Result::expect_err()` on an `Ok` value") }
}

// A test of `kind`, which is a byte, would need Int8.
// in panicking.rs
fn assert_failed<T, U>(kind: AssertKind, left: &T, right: &U {
    panic!("assertion failed in `assert_eq!` or `assert_ne!`")
}
