//! How requests travel: with timeouts that expose an outage in seconds.

use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::AmazonS3Builder;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, SpawnedReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use thalweg_common::Result;

use crate::background::runtime;

/// How long a server may be silent.
const SILENCE: Duration = Duration::from_secs(5);
/// The same for a large upload or the joining of parts, during all of which it is silent.
const BULK_SILENCE: Duration = Duration::from_secs(60);
const BULK_BYTES: usize = 1 << 20;

const RETRY: RetryConfig = RetryConfig {
    backoff: BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(1), base: 3. },
    max_retries: 6,
    retry_timeout: Duration::from_secs(6),
};

pub(super) fn configure(builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    let connector = Connector(SpawnedReqwestConnector::new(runtime()?.handle().clone()));
    Ok(builder.with_retry(RETRY).with_http_connector(connector))
}

#[derive(Debug)]
struct Connector(SpawnedReqwestConnector);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = |silence| self.0.connect(&options.clone().with_timeout_disabled().with_read_timeout(silence));
        Ok(HttpClient::new(Lanes { prompt: client(SILENCE)?, bulk: client(BULK_SILENCE)? }))
    }
}

#[derive(Debug)]
struct Lanes {
    prompt: HttpClient,
    bulk: HttpClient,
}

#[async_trait]
impl HttpService for Lanes {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let joins_parts =
            request.method() == "POST" && request.uri().query().is_some_and(|it| it.contains("uploadId="));
        let is_bulk = joins_parts || request.body().content_length() > BULK_BYTES;
        if is_bulk { &self.bulk } else { &self.prompt }.execute(request).await
    }
}
