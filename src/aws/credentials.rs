//! Credentials and a region, from the places where every AWS program looks for them.

use std::error::Error as _;
use std::iter::successors;
use std::time::{Duration, SystemTime};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use tokio::sync::Mutex;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use crate::error::{Error, Result};

const CHECK_SOURCE: &str = "check the role, its trust policy and the AWS_* variables, and that \
    this machine reaches STS or its container's credential service";

#[derive(Clone)]
pub(super) struct Identity {
    pub credentials: Credentials,
    pub region: String,
}

pub(super) struct Source {
    region: Option<Region>,
    patience: Duration,
    /// Temporary credentials, and when to ask for new ones. Others are read anew for each token.
    kept: Mutex<Option<(Identity, SystemTime)>>,
}

impl Source {
    pub fn new(region: Option<&str>, patience: Duration) -> Self {
        let region = region.map(|name| Region::new(name.to_owned()));
        Self { region, patience, kept: Mutex::default() }
    }

    /// Renews credentials halfway through their life, which leaves the other half for an outage.
    pub async fn identity(&self) -> Result<Identity> {
        let mut kept = self.kept.lock().await;
        if let Some((identity, _)) = kept.as_ref().filter(|(_, due)| SystemTime::now() < *due) {
            return Ok(identity.clone());
        }
        // The SDK's own log would repeat each failure, and is one more place for a secret to slip out.
        let fetch = Box::pin(self.fetch()).with_subscriber(Dispatch::none());
        let fetched = tokio::time::timeout(self.patience, fetch)
            .await
            .unwrap_or_else(|_| Err(unavailable(format!("no answer within {:?}", self.patience))));
        let identity = match (fetched, kept.as_ref()) {
            (Ok(identity), _) => identity,
            (Err(error), Some((old, _))) if old.life_left() != Some(Duration::ZERO) => {
                tracing::warn!("using the AWS credentials until they expire: {error}");
                old.clone()
            }
            (Err(error), _) => return Err(error),
        };
        *kept = identity.life_left().map(|left| (identity.clone(), SystemTime::now() + left / 2));
        Ok(identity)
    }

    /// The chain is made anew, because one reads the files in `~/.aws` only once.
    async fn fetch(&self) -> Result<Identity> {
        // The SDK's default client differs only in its cryptography, which takes minutes to compile.
        let http = Builder::new().build_with_connector_fn(|settings, components| {
            let mut connector = Connector::builder()
                .tls_provider(Provider::Rustls(CryptoMode::Ring))
                .proxy_config(ProxyConfig::from_env());
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector.build()
        });
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http);
        if let Some(region) = &self.region {
            loader = loader.region(region.clone());
        }
        let config = loader.load().await;
        let region = config.region().map(Region::to_string).ok_or_else(|| {
            Error::operator("no AWS region is given")
                .with_fix("give --aws-region, as in eu-west-1, or set AWS_REGION")
        })?;
        let chain = config.credentials_provider().expect("the defaults have a chain");
        let identity =
            Identity { credentials: chain.provide_credentials().await.map_err(explain)?, region };
        if identity.life_left() == Some(Duration::ZERO) {
            return Err(unavailable("they have expired already".into())
                .with_fix("check this machine's clock, and whatever issues the credentials"));
        }
        Ok(identity)
    }
}

impl Identity {
    /// None for credentials that do not expire.
    fn life_left(&self) -> Option<Duration> {
        Some(self.credentials.expiry()?.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

fn unavailable(why: String) -> Error {
    Error::transient(why).context("cannot get AWS credentials").with_fix(CHECK_SOURCE)
}

/// Takes only the causes' messages, and not their debug form with the service's raw answer.
fn explain(error: CredentialsError) -> Error {
    let causes = successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    let causes = causes.collect::<Vec<_>>().join(": ").replace(":\n  ", " ").replace("\n  ", "; ");
    match error {
        CredentialsError::CredentialsNotLoaded(_) => {
            let causes = causes.replace("the credential provider was not enabled: ", "");
            Error::operator(format!("there are no AWS credentials ({causes})")).with_fix(
                "give the pod, task or instance an IAM role, or set AWS_PROFILE, or \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            )
        }
        _ if causes.is_empty() => unavailable(error.to_string()),
        _ => unavailable(causes),
    }
}
