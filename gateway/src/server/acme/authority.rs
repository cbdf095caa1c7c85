//! Orders a certificate, and proves each domain by an HTTP-01 challenge.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, anyhow};
use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeType, Error, Identifier, NewAccount, NewOrder, Order,
    OrderStatus, RetryPolicy,
};
use parking_lot::Mutex;

use super::config::AcmeConfig;
use super::http_client::Client;
use super::issued::Issued;
use super::storage::{ACCOUNT, Storage};
use crate::app::proxy::{Answers, Challenges};

const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(120));
const UNKNOWN_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";

pub(super) struct Authority {
    config: AcmeConfig,
    /// A reload replaces it, since `ca_file` may have changed on disk.
    client: Mutex<Client>,
}

impl Authority {
    pub(super) fn new(config: &AcmeConfig) -> anyhow::Result<Self> {
        Ok(Self { config: config.clone(), client: Client::new(config.ca_file.as_deref())?.into() })
    }

    pub(super) fn client(&self) -> Client {
        self.client.lock().clone()
    }

    pub(super) fn connect_like(&self, other: &Self) {
        *self.client.lock() = other.client();
    }

    /// `old` is the certificate that this one replaces.
    pub(super) async fn order(
        &self,
        storage: &Storage,
        challenges: &Challenges,
        old: Option<&Issued>,
    ) -> anyhow::Result<Issued> {
        let mut order = match self.place(&self.account(storage).await?, old).await {
            Err(Error::Api(problem)) if problem.r#type.as_deref() == Some(UNKNOWN_ACCOUNT) => {
                storage.remove(ACCOUNT)?;
                self.place(&self.account(storage).await?, old).await?
            }
            placed => placed?,
        };
        prove(&mut order, challenges).await?;
        let key = order.finalize().await?;
        let chain = order.poll_certificate(&POLLING).await?;
        let issued = Issued::parse(key + &chain, &self.config.domains).context("the authority's answer is unusable")?;
        anyhow::ensure!(issued.is_complete, "the authority's certificate lacks some of the domains");
        Ok(issued)
    }

    async fn account(&self, storage: &Storage) -> anyhow::Result<Account> {
        let builder = Account::builder_with_http(Box::new(self.client()));
        // A damaged file is replaced, since an account costs nothing.
        if let Some(credentials) = storage.read(ACCOUNT)?.and_then(|text| serde_json::from_str(&text).ok()) {
            return Ok(builder.from_credentials(credentials).await?);
        }
        let contact = self.config.email.as_ref().map(|email| format!("mailto:{email}"));
        let contact = Vec::from_iter(contact.as_deref());
        let wanted = NewAccount { contact: &contact, terms_of_service_agreed: true, only_return_existing: false };
        let (account, credentials) = builder.create(&wanted, self.config.directory.clone(), None).await?;
        storage.write(ACCOUNT, serde_json::to_string(&credentials)?).await?;
        Ok(account)
    }

    /// An order that names the certificate it replaces is exempt from rate limits. Not every authority takes one, and
    /// none does from another node's account.
    async fn place(&self, account: &Account, old: Option<&Issued>) -> Result<Order, Error> {
        let names = Vec::from_iter(BTreeSet::from_iter(self.config.domains.clone()).into_iter().map(Identifier::Dns));
        if let Some(replaced) = old.and_then(|old| CertificateIdentifier::try_from(&old.leaf).ok())
            && let Ok(order) = account.new_order(&NewOrder::new(&names).replaces(replaced)).await
        {
            return Ok(order);
        }
        account.new_order(&NewOrder::new(&names)).await
    }
}

async fn prove(order: &mut Order, challenges: &Challenges) -> anyhow::Result<()> {
    let (mut answers, mut authorizations) = (Answers::new(), order.authorizations());
    while let Some(authorization) = authorizations.next().await {
        let mut authorization = authorization?;
        if authorization.status == AuthorizationStatus::Pending {
            let mut challenge =
                authorization.challenge(ChallengeType::Http01).context("no HTTP challenge is on offer")?;
            answers.insert(challenge.token.clone(), challenge.key_authorization().as_str().into());
            if let Err(error) = challenges.publish(&answers).await {
                tracing::warn!("only this node can answer the authority's challenge, because Redis failed: {error}");
            }
            challenge.set_ready().await?;
        }
    }
    match order.poll_ready(&POLLING).await {
        Ok(OrderStatus::Ready) => Ok(()),
        Ok(_) => Err(failed_challenge(order).await.unwrap_or_else(|| anyhow!("the authority refused the order"))),
        Err(error) => Err(failed_challenge(order).await.unwrap_or(error.into())),
    }
}

/// The order itself does not say which domain failed, or why.
async fn failed_challenge(order: &mut Order) -> Option<anyhow::Error> {
    let mut authorizations = order.authorizations();
    loop {
        let mut authorization = authorizations.next().await?.ok()?;
        let state = authorization.refresh().await.ok()?;
        if let Some(problem) = state.challenges.iter().find_map(|challenge| challenge.error.as_ref()) {
            let detail = problem.detail.as_deref().unwrap_or_default();
            return Some(anyhow!("{} does not lead to Levee on port 80: {detail}", state.identifier()));
        }
    }
}
