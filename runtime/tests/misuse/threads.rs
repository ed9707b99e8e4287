//! Other threads need a handle, so that the runtime knows who can still act.

use parweave::{Active, Batch, Context, Messenger, Semaphore, Team, Window};

/// Errors about `Send` itself quote the standard library, but only where its source is installed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `Send`")]
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn give_to_a_thread(_: impl Sendable) {}

fn main() {}

fn share_a_window(window: &Window<u8>) {
    give_to_a_thread(window);
}

fn share_a_semaphore(semaphore: &Semaphore) {
    give_to_a_thread(semaphore);
}

fn send_a_team(team: Team) {
    give_to_a_thread(team);
}

fn send_a_semaphore(semaphore: Semaphore) {
    give_to_a_thread(semaphore);
}

fn lend_a_batch(batch: &mut Batch<u8>) {
    give_to_a_thread(batch);
}

fn share_a_messenger(messenger: &Messenger) {
    give_to_a_thread(messenger);
}

fn share_the_handlers(active: &Active<()>, context: &Context) {
    give_to_a_thread(active);
    give_to_a_thread(context);
}

fn send_handles_which_is_allowed(team: &Team, semaphore: &Semaphore) {
    give_to_a_thread((team.handle(), semaphore.handle()));
}
