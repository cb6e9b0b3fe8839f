//! Every fuzz target in one libFuzzer program, so that there is one thing to link. `docs/fuzzing.md` describes them.
//!
//! `FUZZ_TARGET` names the target. If `FUZZ_SEEDS` names a folder, the target's seeds are written there first.
#![no_main]

mod lab;
mod mutation;
mod oracle;
mod proxy;
mod scenarios;
mod targets;

use std::{env, fs, path::Path, sync::LazyLock};

use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let names: Vec<_> = targets::ALL.iter().map(|target| target.name).collect();
    let target = targets::ALL.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("FUZZ_TARGET must be one of {}", names.join(", ")))
});

fn write_seeds() {
    let Some(folder) = env::var_os("FUZZ_SEEDS") else { return };
    for (index, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{index}")), seed).expect("FUZZ_SEEDS is a folder");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));

libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    // A third of the changes are libFuzzer's own, which know nothing of the format.
    let mutate = TARGET.mutate.filter(|_| !seed.is_multiple_of(3));
    let changed = mutate.and_then(|mutate| mutation::with_noise(seed.into(), |noise| mutate(&buffer[..size], noise)));
    match changed.filter(|changed| changed.len() <= most) {
        Some(changed) => {
            buffer[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(buffer, size, most),
    }
});
