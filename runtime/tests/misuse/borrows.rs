//! Memory is off limits while another thread or a call may use it.

use parweave::{Image, Shared};

fn main() {}

fn keep_a_piece_past_its_phase(array: &mut Shared<u8>) -> &mut [u8] {
    array.local(|piece| piece)
}

fn access_an_array_during_its_phase(array: &mut Shared<u8>) {
    array.local(|_| array.put(&[1], 0, 0));
}

fn start_a_phase_beside_a_handle(array: &mut Shared<u8>) {
    let handle = array.handle();
    array.local(|_| ());
    drop(handle);
}

fn free_an_array_beside_a_handle(array: Shared<u8>) {
    let handle = array.handle();
    array.free();
    drop(handle);
}

fn start_a_phase_beside_a_reader(array: &mut Shared<u32>) {
    let read = array.own_reader();
    array.local(|_| read(0));
}

fn use_the_buffer_of_a_forgotten_request(image: &Image, array: &Shared<u8>, buffer: &mut [u8]) {
    image.scope(|scope| {
        std::mem::forget(array.start(scope).get(buffer, 0, 0));
        buffer[0] = 1;
    });
}

fn send_a_buffer_that_ends_before_its_scope(image: &Image) {
    image.scope(|scope| {
        let data = [0u8];
        image.world().start(scope).send(&data, 0, 0);
    });
}
