//! Finding the leader among JobManagers, and following it as leaders and members change.

use std::collections::BTreeSet;
use std::time::Duration;

use thalweg_common::{Error, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::Status;

use crate::cluster_client::ClusterClient;
use crate::status::LEADER_METADATA;
use crate::{Dialer, FollowLeaderRequest, LeaderNews, check_address, endpoint, not_leader};

const RECONNECT_DELAY: Duration = Duration::from_millis(500);

/// Which JobManager to try next: the one that the last named as leader, or else each in turn.
#[derive(Clone, Debug)]
pub struct LeaderSearch {
    /// Those that were given, then those that a leader has told of.
    addresses: Vec<String>,
    given: usize,
    turn: usize,
    named: Option<String>,
    dialer: Dialer,
}

impl LeaderSearch {
    /// A search among these addresses, of which there must be at least one.
    pub fn new(addresses: Vec<String>) -> Result<Self> {
        if addresses.is_empty() {
            return Err(Error::user("no JobManager is named"));
        }
        addresses.iter().try_for_each(|address| endpoint(address).map(drop))?;
        Ok(Self { given: addresses.len(), addresses, turn: 0, named: None, dialer: Dialer::default() })
    }

    /// The same search, with other credentials.
    #[must_use]
    pub fn with_dialer(self, dialer: Dialer) -> Self {
        Self { dialer, ..self }
    }

    /// How it connects.
    pub fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    /// Every address that is tried.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// The address to try.
    pub fn current(&self) -> &str {
        self.named.as_ref().unwrap_or(&self.addresses[self.turn])
    }

    /// Whether the last JobManager named the current one as its leader.
    pub fn has_a_lead(&self) -> bool {
        self.named.is_some()
    }

    /// Moves on after the current address gave `refusal`.
    pub fn move_on(&mut self, refusal: &Status) {
        let named = refusal.metadata().get(LEADER_METADATA).and_then(|value| value.to_str().ok());
        self.named = named.and_then(|address| check_address(address).ok());
        if self.named.is_none() {
            self.turn = (self.turn + 1) % self.addresses.len();
        }
    }

    /// Takes in the members of the cluster that the current address leads.
    pub fn learn(&mut self, members: &[String]) {
        let leader = self.current().to_owned();
        // A single JobManager may listen on an address, such as 0.0.0.0, that does not lead to it from here.
        let members = if members.len() > 1 { members } else { std::slice::from_ref(&leader) };
        self.addresses.truncate(self.given);
        for member in members {
            if !self.addresses.contains(member) {
                self.addresses.push(member.clone());
            }
        }
        self.turn %= self.addresses.len();
        self.named = Some(leader);
    }

    /// Waits until a term after `term`, which the current address leads, has a leader, and returns the refusal
    /// that names that one. A leader that froze or was cut off never says so itself.
    pub async fn until_superseded(&mut self, term: u64) -> Status {
        let leader = self.current().to_owned();
        let (sender, mut all_news) = mpsc::channel(1);
        let (mut listeners, mut asked) = (JoinSet::new(), BTreeSet::new());
        loop {
            for address in self.addresses.iter().chain([&leader]).filter(|address| asked.insert((*address).clone())) {
                listeners.spawn(listen_to(self.dialer.clone(), address.clone(), sender.clone()));
            }
            let Some((from, news)) = all_news.recv().await else { continue };
            if from == leader {
                self.learn(&news.jobmanagers);
            }
            if let Some(later) = news.leader.filter(|_| news.term > term) {
                return not_leader(&later);
            }
        }
    }
}

async fn listen_to(dialer: Dialer, address: String, all_news: mpsc::Sender<(String, LeaderNews)>) -> Option<()> {
    let mut client = ClusterClient::new(dialer.channel(&address).ok()?);
    loop {
        if let Ok(mut stream) = client.follow_leader(FollowLeaderRequest {}).await.map(tonic::Response::into_inner) {
            while let Ok(Some(news)) = stream.message().await {
                all_news.send((address.clone(), news)).await.ok()?;
            }
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::no_leader;

    #[test]
    fn the_search_follows_a_named_leader_and_otherwise_takes_turns() {
        let mut search = LeaderSearch::new(vec!["a:1".into(), "b:1".into()]).unwrap();
        search.move_on(&not_leader("c:1"));
        assert_eq!(search.current(), "c:1");
        search.move_on(&no_leader(&[]));
        assert_eq!(search.current(), "b:1");
    }

    #[test]
    fn members_are_learnt_and_forgotten_but_given_addresses_stay() {
        let mut search = LeaderSearch::new(vec!["a:1".into()]).unwrap();
        search.learn(&["0.0.0.0:1".into()]);
        assert_eq!(search.addresses(), ["a:1"]);
        search.learn(&["a:1".into(), "b:1".into(), "c:1".into()]);
        (0..2).for_each(|_| search.move_on(&no_leader(&[])));
        search.learn(&["c:1".into()]);
        assert_eq!((search.current(), search.addresses()), ("c:1", &["a:1".to_owned(), "c:1".to_owned()][..]));
    }
}
