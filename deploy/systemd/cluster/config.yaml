# The same file on every machine.
execution.checkpointing.dir: /srv/thalweg/checkpoints   # shared by all machines; or s3://, or hdfs://
taskmanager.numberOfTaskSlots: 8
taskmanager.memory.process.size: 16g
scheduler.queues: [etl=48, adhoc=8]

security:
  tls:
    ca: /etc/thalweg/ca.pem
    certificate: /etc/thalweg/certificate.pem
    key: /etc/thalweg/key.pem
  tokens-file: /etc/thalweg/tokens
  allowed-paths: [/srv/thalweg/data]
  allowed-secrets: ["file:/etc/thalweg/secrets"]
