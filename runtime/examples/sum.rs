//! Adds up the ranks of all images. The README shows this program, layout included.
#![cfg_attr(rustfmt, rustfmt::skip)]

use parweave::Sum;

fn main() -> Result<(), parweave::Error> {
    parweave::run(|image| {                       // once on every image
        let mine = [image.rank() as f64];
        let mut total = [0.0];
        image.world().reduce_all(&mine, &mut total, Sum);
        image.world().barrier();
        println!("{} of {}: {}", image.rank(), image.size(), total[0]);
    })?;                                          // Ok holds this node's images' results
    Ok(())
}
