apiVersion: v2
name: walfeed
description: Streams PostgreSQL changes to Kafka, once and in order
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [postgresql, kafka, cdc, replication]
