//! The input is a [`Setup`], a scenario for the client, and the [`Lie`]s that it is told on the way.

use super::Target;
use crate::lab::{self, Lab, Setup};
use crate::proxy::{Lie, Proxy};
use crate::scenarios;

pub const TARGET: Target = Target { name: "hostile_broker", check, seeds, mutate: Some(mutate) };

fn seeds() -> Vec<Vec<u8>> {
    scenarios::samples().map(|(setup, scenario)| vec![setup.0, scenario]).collect()
}

/// Drops some lies and adds several, since a run is slow and most lies do no harm.
fn mutate(input: &[u8], noise: &mut arbitrary::Unstructured) -> Option<Vec<u8>> {
    let (head, rest) = input.split_at_checked(2)?;
    let mut lies = rest.as_chunks().0.to_vec();
    lies.retain(|_| noise.ratio(2, 3) == Ok(true));
    for _ in 0..noise.int_in_range(1..=8).ok()? {
        lies.push(noise.arbitrary::<[u8; Lie::BYTES]>().ok()?);
    }
    Some([head, lies.as_flattened()].concat())
}

fn check(input: &[u8]) {
    let [setup, scenario, lies @ ..] = input else { return };
    let lies: Vec<_> = lies.as_chunks().0.iter().map(Lie::new).collect();
    let must_succeed = lies.is_empty() && Setup(*setup).has_every_feature();
    lab::run(async {
        let errors = scenarios::play(*scenario, &Lab::start(Setup(*setup)), &Proxy::new(lies)).await;
        assert!(!must_succeed || errors.is_empty(), "an honest broker gave {errors:?}");
    });
}
