//! IAM sign-in for Amazon RDS and MSK: tokens that take the place of a password.
//!
//! Without the Cargo feature `aws` no [`Signer`] can be made, so no caller needs to know of it.

#[cfg(any(test, not(feature = "aws")))]
#[cfg_attr(feature = "aws", allow(dead_code))]
mod absent;
#[cfg(feature = "aws")]
mod credentials;
#[cfg(feature = "aws")]
mod signer;

use std::time::SystemTime;

#[cfg(not(feature = "aws"))]
pub use absent::Signer;
#[cfg(feature = "aws")]
pub use signer::Signer;

/// Whoever holds it can sign in, so it does not print.
pub struct Token {
    pub text: String,
    pub expires: SystemTime,
}
