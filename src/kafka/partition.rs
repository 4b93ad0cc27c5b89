//! Where a key goes: where Java's producer, and so Debezium, would put it.

/// Rows without a key all go to the first partition, which keeps their order.
pub fn partition_for(key: &[u8], partitions: u32) -> u32 {
    if key.is_empty() || partitions == 1 {
        return 0;
    }
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
}
