//! Misuse that must not compile, each beside the error that refuses it.

/// A piece cannot be kept past its phase:
/// ```compile_fail
/// fn f(array: &mut parweave::Shared<u8>) -> &mut [u8] { array.local(|piece| piece) }
/// ```
/// The array cannot be accessed during its phase:
/// ```compile_fail,E0502
/// fn f(array: &mut parweave::Shared<u8>) { array.local(|_| array.put(&[1], 0, 0)) }
/// ```
/// Nor can a phase start, or the array be freed, while another thread could access it:
/// ```compile_fail,E0502
/// fn f(array: &mut parweave::Shared<u8>) { let handle = array.handle(); array.local(|_| ()); drop(handle) }
/// ```
/// ```compile_fail,E0505
/// fn f(array: parweave::Shared<u8>) { let handle = array.handle(); array.free(); drop(handle) }
/// ```
/// ```compile_fail,E0502
/// fn f(array: &mut parweave::Shared<u32>) { let read = array.own_reader(); array.local(|_| read(0)); }
/// ```
/// Elements are plain data:
/// ```compile_fail,E0277
/// fn f(team: &parweave::Team) { team.allocate::<bool>(1); }
/// ```
/// Atomics are for 32 and 64 bits, and the bitwise ones for integers:
/// ```compile_fail,E0599
/// fn f(array: &parweave::Shared<u16>) { array.atomic(0, 0); }
/// ```
/// ```compile_fail,E0599
/// fn f(array: &parweave::Shared<f64>) { array.atomic(0, 0).xor(1.0) }
/// ```
/// A buffer is off limits until its request has handed it back, even if that is forgotten:
/// ```compile_fail,E0506
/// fn f(image: &parweave::Image, array: &parweave::Shared<u8>, buffer: &mut [u8]) {
///     image.scope(|scope| { std::mem::forget(array.start(scope).get(buffer, 0, 0)); buffer[0] = 1 })
/// }
/// ```
/// A buffer outlives its scope:
/// ```compile_fail,E0597
/// fn f(image: &parweave::Image) {
///     image.scope(|scope| { let data = [0u8]; image.world().start(scope).send(&data, 0, 0); })
/// }
/// ```
/// Other threads need a handle, so that the runtime knows who can still act:
/// ```compile_fail,E0277
/// fn f(window: &parweave::Window<u8>) { std::thread::scope(|threads| { threads.spawn(|| window.put(&[1], 0, 0)); }) }
/// ```
/// ```compile_fail,E0277
/// fn f(semaphore: &parweave::Semaphore) { std::thread::scope(|threads| { threads.spawn(|| semaphore.wait(1)); }) }
/// ```
/// ```compile_fail,E0277
/// fn f(team: parweave::Team) { std::thread::spawn(move || team.barrier()); }
/// ```
struct Refused;
