# Give the receivers a destination (slack_configs, pagerduty_configs, ...). Until then alerts show on
# Alertmanager's own page.
route:
  receiver: information
  # One fault on many ranks is one notification.
  group_by: [alertname, training_job]
  group_wait: 15s
  routes:
    - receiver: page
      matchers: ['severity=~"critical|warning"']

receivers:
  - name: page
  - name: information

inhibit_rules:
  # While one rank's operator is slow, it straggles and the other ranks' steps wait for it.
  - source_matchers: ['alertname="MXNetOperatorSlow"']
    target_matchers: ['alertname=~"MXNetStepSlow|MXNetStraggler"']
    equal: [training_job]
  - source_matchers: ['alertname=~"MXNetTrainingFailed|MXNetGpuLost"']
    target_matchers: ['alertname="MXNetTrainingStalled"']
    equal: [training_job]
