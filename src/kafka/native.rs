//! Two calls of librdkafka that its Rust wrapper lacks.
//!
//! The wrapper produces by topic name, which takes a global lock and walks the list of all topics
//! for each record. And its `flush` never makes librdkafka send early, so without [`hurry`] a
//! commit would wait out `linger.ms`. That must be long, or the broker's thread spins.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};

use super::producer::Record;

/// Produces through topic handles. It holds its producer, so no handle outlives that.
pub(super) struct Sender<C: ProducerContext<DeliveryOpaque = usize> + 'static> {
    topics: HashMap<String, NonNull<sys::rd_kafka_topic_t>>,
    producer: ThreadedProducer<C>,
}

// SAFETY: librdkafka's topic handles may be used from any thread, and from several at once.
unsafe impl<C: ProducerContext<DeliveryOpaque = usize>> Send for Sender<C> {}
unsafe impl<C: ProducerContext<DeliveryOpaque = usize>> Sync for Sender<C> {}

impl<C: ProducerContext<DeliveryOpaque = usize>> Sender<C> {
    pub fn new(producer: ThreadedProducer<C>) -> Self {
        Self { topics: HashMap::new(), producer }
    }

    /// Queues a copy of the record. Its delivery report carries `opaque`.
    pub fn send(&mut self, record: Record<'_>, opaque: usize) -> KafkaResult<()> {
        let topic = match self.topics.get(record.topic) {
            Some(topic) => *topic,
            None => self.open(record.topic)?,
        };
        let parts = |bytes: Option<&[u8]>| {
            bytes.map_or((ptr::null_mut(), 0), |b| (b.as_ptr() as *mut c_void, b.len()))
        };
        let (key, key_length) = parts(Some(record.key).filter(|key| !key.is_empty()));
        let (value, value_length) = parts(record.value);
        let (partition, opaque) = (record.partition as i32, ptr::without_provenance_mut(opaque));
        // SAFETY: the handle is live. With F_COPY both buffers are only read, and only during the
        // call. The opaque is never dereferenced: the wrapper turns it back into a `usize`.
        let failed = unsafe {
            sys::rd_kafka_produce(
                topic.as_ptr(),
                partition,
                sys::RD_KAFKA_MSG_F_COPY,
                value,
                value_length,
                key,
                key_length,
                opaque,
            )
        };
        if failed == 0 { Ok(()) } else { Err(last_error()) }
    }

    fn open(&mut self, name: &str) -> KafkaResult<NonNull<sys::rd_kafka_topic_t>> {
        let (client, text) = (self.producer.client().native_ptr(), CString::new(name)?);
        // SAFETY: the client is live, the name is copied, and a null configuration means the default.
        let topic = unsafe { sys::rd_kafka_topic_new(client, text.as_ptr(), ptr::null_mut()) };
        let topic = NonNull::new(topic).ok_or_else(last_error)?;
        self.topics.insert(name.into(), topic);
        Ok(topic)
    }
}

impl<C: ProducerContext<DeliveryOpaque = usize>> Drop for Sender<C> {
    fn drop(&mut self) {
        for topic in self.topics.values() {
            // SAFETY: each handle is given back once, while the client still lives.
            unsafe { sys::rd_kafka_topic_destroy(topic.as_ptr()) }
        }
    }
}

fn last_error() -> KafkaError {
    // SAFETY: it only reads a variable of this thread.
    KafkaError::MessageProduction(unsafe { sys::rd_kafka_last_error() }.into())
}

/// Has everything sent at once, and blocks until it is reported on, or for `at_most`. What came of
/// it is for the delivery reports to tell.
pub(super) fn hurry<C: ProducerContext>(producer: &ThreadedProducer<C>, at_most: Duration) {
    // SAFETY: the client is live. Reports are events here, so the call runs no callback.
    unsafe { sys::rd_kafka_flush(producer.client().native_ptr(), at_most.as_millis() as i32) };
}
