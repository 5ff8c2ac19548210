# Run by 'promtool test rules', which test/anynode does. Each alert fires, clears, and stays quiet where it should.
rule_files: [alerts.yml]
tests:
  - name: a node stays down, and so does something that is not usagi
    interval: 1m
    input_series:
      - {series: 'rabbitmq_build_info{job="j", instance="a", usagi_version="1"}', values: 1 1 stale}
      - {series: 'up{job="j", instance="a"}', values: 1 1 0x120 1x5}
      - {series: 'up{job="other", instance="a"}', values: 0x130}
    promql_expr_test:
      - expr: &firing count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 120m
        exp_samples:
          - {labels: '{alertname="UsagiNodeDown", job="j", instance="a", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 124m
        exp_samples: []

  - name: an alarm, on a node of usagi and on one of RabbitMQ
    interval: 1m
    input_series:
      - {series: 'rabbitmq_build_info{job="j", instance="a", usagi_version="1"}', values: 1x40}
      - {series: 'rabbitmq_build_info{job="j", instance="r"}', values: 1x9}
      - {series: 'rabbitmq_alarms_memory_used_watermark{job="j", instance="a"}', values: 0x9}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="j", instance="a"}', values: 0 1 1 1 0}
      - {series: 'rabbitmq_alarms_memory_used_watermark{job="j", instance="r"}', values: 0x9}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="j", instance="r"}', values: 0 1 1 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="UsagiPublishersBlocked", job="j", instance="a", severity="critical"}', value: 1}
      - expr: *firing
        eval_time: 4m
        exp_samples: []

  - name: a shovel is held up, and messages are parked
    interval: 1m
    input_series:
      - {series: 'usagi_shovel_up{job="j", instance="a", vhost="/", shovel="s"}', values: 1 0x3 1}
      - {series: 'usagi_queue_messages_parked{job="j", instance="a"}', values: 0 2x3 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="UsagiShovelDown", job="j", vhost="/", shovel="s", severity="warning"}', value: 1}
          - {labels: '{alertname="UsagiMessagesParked", job="j", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 5m
        exp_samples: []

  - name: one message is dropped for each of three causes, and then the node restarts
    interval: 1m
    input_series:
      - {series: 'usagi_messages_discarded_total{job="j", instance="a", cause="delivery_limit"}', values: 0 0 1x7 0x5}
      - {series: 'usagi_messages_discarded_total{job="j", instance="a", cause="overflow"}', values: 0 0 1x7 0x5}
      - {series: 'usagi_messages_discarded_total{job="j", instance="a", cause="expired"}', values: 0 0 1x7 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="UsagiMessagesLost", job="j", cause="delivery_limit", severity="critical"}', value: 1}
          - {labels: '{alertname="UsagiMessagesDiscarded", job="j", cause="overflow", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples: []

  - name: a message goes on waiting through a failover
    interval: 1m
    input_series:
      - {series: 'usagi_queue_oldest_message_age_seconds{job="j", instance="a", vhost="/", queue="q"}', values: 0+60x11 stale}
      - {series: 'usagi_queue_oldest_message_age_seconds{job="j", instance="b", vhost="/", queue="q"}', values: _x12 720+60x3 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="UsagiOldMessage", job="j", vhost="/", queue="q", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples: []

  - name: a stream consumer catches up
    interval: 1m
    input_series:
      - {series: 'usagi_stream_consumer_lag_messages{job="j", instance="a", vhost="/", queue="q"}', values: 20000x12 5}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="UsagiStreamConsumerBehind", job="j", vhost="/", queue="q", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 13m
        exp_samples: []

  - name: a group is slow, one is stuck in a partition, one is idle, and one is Kafka's own
    interval: 1m
    input_series:
      - {series: 'rabbitmq_build_info{job="j", instance="a", usagi_version="1"}', values: 1x40}
      - {series: 'kafka_consumergroup_lag{job="j", instance="a", consumergroup="slow", topic="t", partition="0"}', values: 6000x12 1}
      - {series: 'kafka_consumergroup_current_offset{job="j", instance="a", consumergroup="slow", topic="t", partition="0"}', values: 0+9x13}
      - {series: 'kafka_consumergroup_lag{job="j", instance="a", consumergroup="slow", topic="t", partition="1"}', values: 6000x12 1}
      - {series: 'kafka_consumergroup_current_offset{job="j", instance="a", consumergroup="slow", topic="t", partition="1"}', values: 0+9x13}
      - {series: 'kafka_consumergroup_lag{job="j", instance="a", consumergroup="stuck", topic="t", partition="0"}', values: 3x12 0}
      - {series: 'kafka_consumergroup_current_offset{job="j", instance="a", consumergroup="stuck", topic="t", partition="0"}', values: 7x12 10}
      - {series: 'kafka_consumergroup_lag{job="j", instance="a", consumergroup="stuck", topic="t", partition="1"}', values: 3x13}
      - {series: 'kafka_consumergroup_current_offset{job="j", instance="a", consumergroup="stuck", topic="t", partition="1"}', values: 0+9x13}
      - {series: 'kafka_consumergroup_lag{job="j", instance="a", consumergroup="idle", topic="t", partition="0"}', values: 0x13}
      - {series: 'kafka_consumergroup_current_offset{job="j", instance="a", consumergroup="idle", topic="t", partition="0"}', values: 7x13}
      - {series: 'kafka_consumergroup_lag{job="kafka", instance="a", consumergroup="foreign", topic="t", partition="0"}', values: 20000x13}
      - {series: 'kafka_consumergroup_current_offset{job="kafka", instance="a", consumergroup="foreign", topic="t", partition="0"}', values: 7x13}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="UsagiGroupBehind", job="j", consumergroup="slow", topic="t", severity="warning"}', value: 1}
          - {labels: '{alertname="UsagiGroupStalled", job="j", consumergroup="stuck", topic="t", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 13m
        exp_samples: []

  - name: the network splits, and the node that is cut off is not believed
    interval: 1m
    input_series:
      - {series: 'usagi_cluster_leased{job="j", instance="a"}', values: 1x12}
      - {series: 'usagi_cluster_leased{job="j", instance="b"}', values: 1 0x8 1}
      - {series: 'usagi_cluster_member_up{job="j", instance="a", member="a"}', values: 1x12}
      - {series: 'usagi_cluster_member_up{job="j", instance="a", member="b"}', values: 1 0x8 1}
      - {series: 'usagi_cluster_member_up{job="j", instance="b", member="a"}', values: 1 0x8 1}
      - {series: 'usagi_cluster_member_up{job="j", instance="b", member="b"}', values: 1x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="UsagiNodeCutOff", job="j", instance="b", severity="critical"}', value: 1}
          - {labels: '{alertname="UsagiMemberDown", job="j", member="b", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: a shard stops, a replica lags, and that of a node which is down has no alert of its own
    interval: 1m
    input_series:
      - {series: 'usagi_shard_quorum{job="j", instance="a", shard="1"}', values: 1 0x7 1}
      - {series: 'usagi_replica_in_step{job="j", instance="a", shard="2", member="b"}', values: 1 0x7 1}
      - {series: 'usagi_cluster_member_up{job="j", instance="a", member="b"}', values: 1x9}
      - {series: 'usagi_replica_in_step{job="j", instance="a", shard="2", member="c"}', values: 0x9}
      - {series: 'usagi_cluster_member_up{job="j", instance="a", member="c"}', values: 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="UsagiShardStopped", job="j", shard="1", severity="critical"}', value: 1}
          - {labels: '{alertname="UsagiReplicaBehind", job="j", shard="2", member="b", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 9m
        exp_samples: []

  - name: a finding of two nodes is one alert, and a notice or what has its own alert is none
    interval: 1m
    input_series:
      - {series: 'usagi_doctor_findings{job="j", instance="a", check="no_consumer", severity="warning"}', values: 0 1x3 0}
      - {series: 'usagi_doctor_findings{job="j", instance="b", check="no_consumer", severity="warning"}', values: 0 1x3 0}
      - {series: 'usagi_doctor_findings{job="j", instance="a", check="uneven_load", severity="notice"}', values: 1x5}
      - {series: 'usagi_doctor_findings{job="j", instance="a", check="alarm", severity="critical"}', values: 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="UsagiDoctorFinding", job="j", check="no_consumer", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 5m
        exp_samples: []
