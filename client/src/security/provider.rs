//! Choosing the cryptography under rustls.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

use crate::Result;

/// The cryptography that this crate gives rustls, for a configuration of your own. It never uses rustls's global one.
///
/// That is Graviola, which needs an x86-64 processor from about 2014 on, or an AArch64 one with the AES and SHA-2
/// instructions. With the `ring` feature, and on other architectures, it is ring.
pub fn crypto_provider() -> Result<Arc<CryptoProvider>> {
    choose().map(Arc::new)
}

#[cfg(any(feature = "ring", not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[allow(deprecated, reason = "it lacks post-quantum key exchange, and is here for processors that Graviola cannot use")]
fn choose() -> Result<CryptoProvider> {
    Ok(rustls::crypto::ring::default_provider())
}

#[cfg(all(not(feature = "ring"), any(target_arch = "x86_64", target_arch = "aarch64")))]
fn choose() -> Result<CryptoProvider> {
    macro_rules! has_all {
        ($is_detected:ident: $($feature:tt)*) => { $(std::arch::$is_detected!($feature))&&* };
    }
    // Graviola panics without these.
    #[cfg(target_arch = "x86_64")]
    let is_supported = has_all!(is_x86_feature_detected: "adx" "aes" "avx" "avx2" "bmi1" "bmi2" "pclmulqdq");
    #[cfg(target_arch = "aarch64")]
    let is_supported = has_all!(is_aarch64_feature_detected: "neon" "aes" "pmull" "sha2");
    if !is_supported {
        return Err(crate::Error::config("this processor lacks instructions that the default TLS cryptography needs")
            .with_hint("build ottla with its `ring` feature"));
    }
    Ok(rustls_graviola::default_provider())
}
