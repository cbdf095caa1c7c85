//! The connection to the authority.

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use bytes::Bytes;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};

use crate::app::http::{client, pem};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_SIZE: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Client(reqwest::Client);

impl Client {
    pub(super) fn new(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let mut builder = client::builder(true).https_only(true).timeout(TIMEOUT);
        if let Some(file) = ca_file {
            let verifier =
                pem::certificates(file).and_then(|listed| levee_shared::verifier_for(listed, pem::provider()));
            let tls =
                rustls::ClientConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions()?;
            let tls = tls.dangerous().with_custom_certificate_verifier(verifier.map_err(anyhow::Error::msg)?);
            builder = builder.use_preconfigured_tls(tls.with_no_client_auth());
        }
        Ok(Self(builder.build()?))
    }

    pub(super) async fn send(&self, request: http::Request<Bytes>) -> anyhow::Result<http::Response<Bytes>> {
        let sent = self.0.execute(request.try_into()?).await;
        let response =
            sent.map_err(|error| anyhow::anyhow!("the authority cannot be reached: {}", client::cause(error)))?;
        let (head, body) = http::Response::from(response).into_parts();
        Ok(http::Response::from_parts(head, to_bytes(Body::new(body), MAX_BODY_SIZE).await?))
    }
}

impl HttpClient for Client {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let (client, (head, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            let body = to_bytes(Body::new(body), MAX_BODY_SIZE).await.map_err(|error| Error::Other(error.into()))?;
            let response = client.send(http::Request::from_parts(head, body)).await;
            let (parts, body) = response.map_err(|error| Error::Other(error.into()))?.into_parts();
            Ok(BytesResponse { parts, body: Box::new(body) })
        })
    }
}
