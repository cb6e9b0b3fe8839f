use std::collections::BTreeSet;

use ottla_protocol::acl::ResourceType;
use ottla_protocol::{ErrorCode, Uuid, messages::*};

use super::repeated;
use crate::machine::{Call, Machine, topics::TopicRef};

impl Machine {
    pub(super) fn delete_topics(&mut self, call: Call, request: &DeleteTopicsRequest) -> DeleteTopicsResponse {
        let by_name = request.topic_names.iter().map(|name| (Some(name.as_str()), Uuid::NONE));
        let wanted = by_name.chain(request.topics.iter().map(|topic| (topic.name.as_deref(), topic.topic_id)));
        let (named_twice, mut answered) = (repeated(wanted.clone()), BTreeSet::new());
        let is_enabled: bool = self.settings.get("delete.topic.enable");
        let responses = wanted.filter(|topic| answered.insert(*topic)).map(|(name, topic_id)| {
            let known_as = self.name_of(name.unwrap_or_default(), topic_id);
            let outcome = call
                .fault_in(&known_as, None)
                .and(self.authorize(call, ResourceType::Topic, &known_as))
                .and_then(|()| match name {
                    _ if !is_enabled && call.version >= 3 => Err(ErrorCode::TOPIC_DELETION_DISABLED),
                    _ if !is_enabled
                        || named_twice.contains(&(name, topic_id))
                        || name.is_some() != topic_id.is_none() =>
                    {
                        Err(ErrorCode::INVALID_REQUEST)
                    }
                    Some(name) => self.delete_topic(name.into()),
                    None => self.delete_topic(TopicRef::Id(topic_id)),
                });
            match outcome {
                Ok((name, topic_id)) => DeletableTopicResult { name: Some(name), topic_id, ..Default::default() },
                Err(error_code) => DeletableTopicResult {
                    name: name.map(String::from),
                    topic_id,
                    error_code,
                    error_message: Some(error_code.meaning().to_owned()),
                },
            }
        });
        DeleteTopicsResponse { throttle_time_ms: 0, responses: responses.collect() }
    }
}
