//! Where a key goes: where Java's producer, and so Debezium, would put it.

/// Rows without a key all go to the first partition, which keeps their order.
pub fn partition_for(key: Option<&[u8]>, partitions: u32) -> u32 {
    let Some(key) = key.filter(|_| partitions > 1) else { return 0 };
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
}
