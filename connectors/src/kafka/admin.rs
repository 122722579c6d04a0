//! Making a topic, for tools that set a job's surroundings up.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use thalweg_common::{Error, Result};

use super::client::{Properties, Role};
use crate::options::Options;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The broker's own default.
const REPLICAS: TopicReplication = TopicReplication::Fixed(-1);

/// Makes a topic on the cluster that these `properties.*` options reach, unless it exists. Returns how many partitions it has.
pub async fn create_kafka_topic(options: &BTreeMap<String, String>, topic: &str, partitions: u32) -> Result<u32> {
    let properties = Properties::parse(&mut Options::new(options))?;
    let config = properties.for_librdkafka(Role::Producer, &[])?;
    let admin: AdminClient<DefaultClientContext> =
        config.create().map_err(|error| properties.creation_failure(error))?;
    let failed = |why: &dyn std::fmt::Display| {
        Error::user(format!("{}: cannot make the topic '{topic}': {why}", properties.place()))
    };
    let (wanted, patience) =
        (NewTopic::new(topic, partitions as i32, REPLICAS), AdminOptions::new().request_timeout(Some(TIMEOUT)));
    match admin.create_topics([&wanted], &patience).await.map_err(|error| failed(&error))?.pop() {
        Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => {
            let metadata = admin.inner().fetch_metadata(Some(topic), TIMEOUT).map_err(|error| failed(&error))?;
            Ok(metadata.topics().iter().map(|topic| topic.partitions().len() as u32).sum())
        }
        Some(Err((_, code))) => Err(failed(&code)),
        _ => Ok(partitions),
    }
}
