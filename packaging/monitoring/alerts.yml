# Prometheus's alert rules for usagi, which need only the default scrape of /metrics on every node. They take the nodes that
# share a job and a namespace for one cluster. See docs/monitoring.md.
groups:
  - name: usagi-nodes
    rules:
      - alert: UsagiNodeDown
        expr: up == 0 and on (namespace, job, instance) max_over_time(rabbitmq_build_info{usagi_version!=""}[7d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The node at {{ $labels.instance }} cannot be scraped."
          description: Start it, or see whether Prometheus can still reach it and log in.

      - alert: UsagiPublishersBlocked
        expr: |
          rabbitmq_alarms_memory_used_watermark + rabbitmq_alarms_free_disk_space_watermark > 0
          and on (namespace, job, instance) rabbitmq_build_info{usagi_version!=""}
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The node at {{ $labels.instance }} is short of memory or disk, so all publishers are blocked."
          description: "'usagi doctor' on that node has the figures, and what to do."

      - alert: UsagiShovelDown
        expr: max by (namespace, job, vhost, shovel) (usagi_shovel_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The shovel '{{ $labels.shovel }}' in the vhost '{{ $labels.vhost }}' moves nothing."
          description: "'usagi doctor' has its last error."

  - name: usagi-drops
    rules:
      - alert: UsagiMessagesLost
        expr: |
          sum by (namespace, job, cause) (
            increase(usagi_messages_discarded_total{cause=~"dead_letter_target_missing|dead_letter_cycle|delivery_limit|node_lost"}[5m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Messages were lost in the last five minutes: {{ $labels.cause }}."
          description: "'usagi drops' names the queues, and 'usagi doctor' the fix."

      # Expiry, de-duplication, purges and deletions are left out, since somebody has asked for them.
      - alert: UsagiMessagesDiscarded
        expr: sum by (namespace, job, cause) (increase(usagi_messages_discarded_total{cause=~"unroutable|overflow|rejected"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages were discarded in the last five minutes: {{ $labels.cause }}."
          description: "'usagi drops' names the queues and exchanges. An alternate or a dead-letter exchange would keep such messages."

      - alert: UsagiMessagesParked
        expr: sum by (namespace, job) (usagi_queue_messages_parked) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Messages that consumers gave back too often are parked, and wait for an operator.
          description: "'usagi doctor' names the queues. See them with 'usagi peek QUEUE --state parked'."

  - name: usagi-lag
    rules:
      - alert: UsagiOldMessage
        expr: max by (namespace, job, vhost, queue) (usagi_queue_oldest_message_age_seconds) > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited in the queue '{{ $labels.queue }}' of the vhost '{{ $labels.vhost }}' for {{ $value | humanizeDuration }}."
          description: Start its consumers, or add some. If they are dead letters, see why with 'usagi peek'.

      - alert: UsagiStreamConsumerBehind
        expr: max by (namespace, job, vhost, queue) (usagi_stream_consumer_lag_messages) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A consumer of the stream '{{ $labels.queue }}' in the vhost '{{ $labels.vhost }}' is {{ $value | humanize }} messages behind."
          description: If it does not catch up, the stream's limits may remove messages before it has read them.

      # For a moment after a failover, two nodes have a series for one partition.
      - alert: UsagiGroupBehind
        expr: |
          sum by (namespace, job, consumergroup, topic) (
            max by (namespace, job, consumergroup, topic, partition) (kafka_consumergroup_lag)
          ) > 10000
          and on (namespace, job) rabbitmq_build_info{usagi_version!=""}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The group '{{ $labels.consumergroup }}' is {{ $value | humanize }} messages behind in the topic '{{ $labels.topic }}'."
          description: "'usagi topic describe' has its lag in each partition."

      - alert: UsagiGroupStalled
        expr: |
          count by (namespace, job, consumergroup, topic) (
            kafka_consumergroup_lag > 0 unless changes(kafka_consumergroup_current_offset[5m]) > 0
          )
          and on (namespace, job) rabbitmq_build_info{usagi_version!=""}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The group '{{ $labels.consumergroup }}' has messages to read in the topic '{{ $labels.topic }}', but commits nothing there."
          description: Start its consumers, or find the message at which they are stuck. Delete a group that is no longer used.

  - name: usagi-replication
    rules:
      - alert: UsagiNodeCutOff
        expr: usagi_cluster_leased == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The node at {{ $labels.instance }} is cut off from the majority, so it confirms nothing."
          description: Start the nodes that are down, or fix the network. 'usagi doctor' on that node says which it cannot reach.

      - alert: UsagiShardStopped
        expr: max by (namespace, job, shard) (usagi_shard_quorum) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} has no leader, so nothing goes into or out of its queues."
          description: "'usagi cluster status' shows which of its nodes are down."

      - alert: UsagiMemberDown
        expr: max by (namespace, job, member) (usagi_cluster_member_up and on (namespace, job, instance) usagi_cluster_leased == 1) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The cluster has lost touch with the node '{{ $labels.member }}'."
          description: Start it, and it catches up by itself. If it is lost for good, there is 'usagi cluster remove'.

      - alert: UsagiReplicaBehind
        expr: |
          max by (namespace, job, shard, member) (usagi_replica_in_step) == 0
          and on (namespace, job, member) usagi_cluster_member_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica of shard {{ $labels.shard }} on the node '{{ $labels.member }}' does not keep up."
          description: Stop no other node meanwhile. If it gains no ground, that node's disk or network is slower than the others'.

  - name: usagi-doctor
    rules:
      # The checks that have an alert above are left out. Every node reports the findings of the whole cluster.
      - alert: UsagiDoctorFinding
        expr: |
          max by (namespace, job, check, severity) (usagi_doctor_findings{
            severity=~"critical|warning",
            check!~"alarm|shovel|cut_off|lost_quorum|node_down|lagging_replica",
            check!~"unroutable_traffic|overflow|rejected_messages|lost_with_node|parked_messages"
          }) > 0
        for: 2m
        annotations:
          summary: "The doctor's check {{ $labels.check }} has found something wrong."
          description: "'usagi doctor' names the objects, and the fix."
