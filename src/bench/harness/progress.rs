//! The progress bar.
//!
//! A launcher puts pipes between the nodes and the terminal, so a node cannot tell that anyone is
//! watching. The command that starts the launcher can, and tells the nodes through a variable.

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const VARIABLE: &str = "PARWEAVE_BENCH_PROGRESS";
const DRAWS_PER_SECOND: u8 = 10;
/// The width that the bar assumes behind a pipe. On a narrower terminal it would wrap.
const ASSUMED_COLUMNS: u16 = 80;

/// The variable to set for launched nodes, if this process has a terminal for their progress bar.
pub fn progress_variable() -> Option<(&'static str, &'static str)> {
    let (_, columns) = Term::stderr().size_checked()?;
    let drawable = !ProgressDrawTarget::stderr().is_hidden() && columns >= ASSUMED_COLUMNS;
    // Launchers keep order only within a stream. Where bar and results share a screen, they share a stream.
    let stream = if Term::stdout().is_term() { "stdout" } else { "stderr" };
    drawable.then_some((VARIABLE, stream))
}

/// A bar of `steps` steps, hidden unless a terminal shows it.
pub fn bar(steps: usize) -> ProgressBar {
    let forwarded = |term| ProgressDrawTarget::term_like_with_hz(Box::new(term), DRAWS_PER_SECOND);
    let target = match std::env::var(VARIABLE).as_deref() {
        Ok("stdout") => forwarded(Term::buffered_stdout()),
        Ok("stderr") => forwarded(Term::buffered_stderr()),
        _ => ProgressDrawTarget::stderr_with_hz(DRAWS_PER_SECOND),
    };
    let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}% {elapsed:>3}  {wide_msg}");
    let style = style.expect("the template is well formed").progress_chars("=> ");
    ProgressBar::with_draw_target(Some(steps as u64), target).with_style(style)
}
