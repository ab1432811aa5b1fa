# promtool test rules deploy/alerts_test.yml
# Each alert must fire for the instance "bad", and not for "good".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="culvert",instance="bad"}', values: 0x90}
      - {series: 'up{job="culvert",instance="good"}', values: 1x90}
      - {series: 'culvert_broker_store_up{instance="bad"}', values: 0x90}
      - {series: 'culvert_broker_store_up{instance="good"}', values: 1x90}
      - {series: 'culvert_relay_heartbeat_up{instance="bad"}', values: 0x90}
      - {series: 'culvert_relay_heartbeat_up{instance="good"}', values: 1x90}
      - {series: 'culvert_broker_requests_total{code="503",instance="bad"}', values: 0+10x90}
      - {series: 'culvert_broker_requests_total{code="503",instance="good"}', values: 0+1x90}
      - {series: 'culvert_broker_requests_total{code="200",instance="bad"}', values: 0+100x90}
      - {series: 'culvert_broker_requests_total{code="200",instance="good"}', values: 0+100x90}
      - {series: 'culvert_relay_drops_total{reason="stale",instance="bad"}', values: 0+5x90}
      - {series: 'culvert_relay_drops_total{reason="stale",instance="good"}', values: 0+1x90}
      - {series: 'culvert_relay_queue_delay_seconds_count{delivery="unreliable",instance="bad"}', values: 0+100x90}
      - {series: 'culvert_relay_queue_delay_seconds_count{delivery="unreliable",instance="good"}', values: 0+100x90}
      - {series: 'culvert_relay_limit_refusals_total{instance="bad"}', values: 0+1x90}
      - {series: 'culvert_relay_limit_refusals_total{instance="good"}', values: 7x90}
      - {series: 'culvert_certificate_order_failures{instance="bad"}', values: 3x90}
      - {series: 'culvert_certificate_order_failures{instance="good"}', values: 0x90}
      - {series: 'culvert_certificate_expiry_timestamp_seconds{instance="bad"}', values: 50000x90}
      - {series: 'culvert_certificate_expiry_timestamp_seconds{instance="good"}', values: 5000000x90}
    alert_rule_test:
      - eval_time: 80m
        alertname: CulvertDown
        exp_alerts:
          - exp_labels: {instance: bad, severity: page, job: culvert}
            exp_annotations: {summary: The server does not answer.}
      - eval_time: 80m
        alertname: CulvertStoreDown
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations: {summary: "The broker cannot use its store, so it issues no tickets."}
      - eval_time: 80m
        alertname: CulvertRelayCutOff
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations: {summary: "No broker answers the relay, so it gets no new matches."}
      - eval_time: 80m
        alertname: CulvertBrokerErrors
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations: {summary: The broker fails over 5% of its requests.}
      - eval_time: 80m
        alertname: CulvertVoiceDropped
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: The relay or its players' links cannot keep up.}
      - eval_time: 80m
        alertname: CulvertLimitReached
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: A limit keeps turning players away.}
      - eval_time: 80m
        alertname: CulvertCertificateNotRenewed
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: Orders for the domain's certificate fail. The log names the cause.}
      - eval_time: 80m
        alertname: CulvertCertificateExpiring
        exp_alerts:
          - exp_labels: {instance: bad, severity: page}
            exp_annotations: {summary: "The domain has no certificate, or it runs out within a day."}
