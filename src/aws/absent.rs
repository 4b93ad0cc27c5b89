//! What stands in for the signer in a build without the feature `aws`.

use std::time::Duration;

use super::Token;
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub enum Signer {}

impl Signer {
    pub fn new(_region: Option<&str>, _patience: Duration) -> Result<Self> {
        Err(Error::usage("this walfeed was built without aws-iam sign-in").with_fix(
            "use the container image, or build it with: cargo build --release --features aws",
        ))
    }

    pub async fn rds(&self, _host: &str, _port: u16, _user: &str) -> Result<Token> {
        match *self {}
    }

    pub async fn msk(&self) -> Result<Token> {
        match *self {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Kind;

    #[test]
    fn the_refusal_names_the_feature() {
        let error = Signer::new(None, Duration::ZERO).unwrap_err();
        assert_eq!(error.kind(), Kind::Usage);
        assert!(error.fix().unwrap().contains("--features aws"));
    }
}
