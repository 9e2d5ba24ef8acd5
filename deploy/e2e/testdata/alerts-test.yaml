# For promtool test rules. Each alert has a case that fires it, beside series and times that must not.
rule_files: [../../helm/usher/files/alerts.yaml]
evaluation_interval: 1m
tests:
- name: the apiserver cannot call usher, and nobody probes
  interval: 1m
  input_series:
  - series: up{job="apiserver", instance="a"}
    values: 1x9 0 1x15 # one scrape fails
  - series: up{job="kubelet", instance="n", metrics_path="/a"} # targets may share job and instance
    values: 1x25
  - series: up{job="kubelet", instance="n", metrics_path="/b"}
    values: 1x25
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="shared-1.usher.internal", error_type="calling_webhook_error"}
    values: _x14 1x10 # begins at 1, and stays
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="old.plugin.usher.internal", error_type="calling_webhook_error"}
    values: 7x9 stale 7x10 8x4 # is older than Prometheus
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="shared-1.usher.internal", error_type="no_error"}
    values: 0+1x25
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="ejected.native.usher.internal", error_type="calling_webhook_error"}
    values: 0+1x25
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="shared-2.usher.internal"}
    values: _x14 1x10
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="ejected.native-2.usher.internal"}
    values: 0+1x25
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="policy.example.com"}
    values: 0+1x25
  alert_rule_test:
  - {eval_time: 1m, alertname: UsherUnreachable}
  - {eval_time: 12m, alertname: UsherUnreachable}
  - eval_time: 17m
    alertname: UsherUnreachable
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: The apiserver cannot reach usher.
  - {eval_time: 20m, alertname: UsherUnreachable}
  - eval_time: 25m
    alertname: UsherUnreachable
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: The apiserver cannot reach usher.
  - eval_time: 15m
    alertname: UsherBypassed
    exp_alerts:
    - exp_labels: {severity: warning, name: shared-2.usher.internal}
      exp_annotations:
        summary: The apiserver admits requests unchecked because its calls to usher fail, at the entry shared-2.usher.internal.
  - {eval_time: 24m, alertname: UsherBypassed}

- name: the watchdog loses its probes, and the apiserver is not scraped
  interval: 1m
  input_series:
  - series: usher_reachable{job="usher-watchdog"}
    values: 1x4 0 1x3 0x9 1x5
  alert_rule_test:
  - {eval_time: 5m, alertname: UsherUnreachable}
  - {eval_time: 8m, alertname: UsherUnreachable}
  - {eval_time: 12m, alertname: UsherUnreachable}
  - eval_time: 13m
    alertname: UsherUnreachable
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: The apiserver cannot reach usher.
  - {eval_time: 20m, alertname: UsherUnreachable}

- name: one apiserver loses its probes, and usher is not scraped
  interval: 1m
  input_series:
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="probe.usher.internal", error_type="no_error"}
    values: 0+50x9 450x10
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="probe.usher.internal", error_type="calling_webhook_error"}
    values: _x10 50+50x10
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="b", name="probe.usher.internal", error_type="no_error"}
    values: 0+500x20
  alert_rule_test:
  - {eval_time: 9m, alertname: UsherUnreachable}
  - eval_time: 15m
    alertname: UsherUnreachable
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: The apiserver cannot reach usher.

- name: a first install and a rollout lose some probes
  interval: 1m
  input_series:
  - series: up{job="apiserver", instance="a"}
    values: 1x15
  - series: usher_reachable
    values: _ 0 1x13
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="probe.usher.internal", error_type="calling_webhook_error"}
    values: _ 10 30x7 31x5
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="probe.usher.internal", error_type="no_error"}
    values: _ _ 20+50x13
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="shared-1.usher.internal", error_type="calling_webhook_error"}
    values: _x10 1x5
  alert_rule_test:
  - {eval_time: 2m, alertname: UsherUnreachable}
  - {eval_time: 3m, alertname: UsherUnreachable}
  - {eval_time: 4m, alertname: UsherUnreachable}
  - {eval_time: 5m, alertname: UsherUnreachable}
  - {eval_time: 10m, alertname: UsherUnreachable}
  - {eval_time: 12m, alertname: UsherUnreachable}
  - {eval_time: 13m, alertname: UsherUnreachable}
  - {eval_time: 14m, alertname: UsherUnreachable}

- name: plugins are down while a person has ejected usher, with no watchdog
  interval: 1m
  input_series:
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="probe.usher.internal", error_type="no_error"}
    values: 0+12x10
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="again.plugin.usher.internal", error_type="calling_webhook_error"}
    values: 0+1x10
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="again.plugin.usher.internal", type="admit"}
    values: 0+1x10
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="once.native.usher.internal", type="admit"}
    values: 0+1x10
  alert_rule_test:
  - {eval_time: 9m, alertname: UsherUnreachable}
  - {eval_time: 9m, alertname: UsherBypassed}

- name: a plugin is down while the watchdog has ejected usher, and later usher is bypassed
  interval: 1m
  input_series:
  - series: usher_ejected{by="watchdog"}
    values: 1x9 0x15
  - series: apiserver_admission_webhook_rejection_count{job="apiserver", instance="a", name="probe.usher.internal", error_type="calling_webhook_error"}
    values: 0+50x25
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="again.plugin.usher.internal", type="admit"}
    values: 0+1x9 9x9 10x5
  alert_rule_test:
  - {eval_time: 9m, alertname: UsherBypassed}
  - {eval_time: 12m, alertname: UsherBypassed}
  - eval_time: 21m
    alertname: UsherBypassed
    exp_alerts:
    - exp_labels: {severity: warning, name: again.plugin.usher.internal}
      exp_annotations:
        summary: The apiserver admits requests unchecked because its calls to usher fail, at the entry again.plugin.usher.internal.

- name: a validator that keeps its entry in an eject is bypassed
  interval: 1m
  input_series:
  - series: usher_ejected{by="watchdog"}
    values: 1x9
  - series: apiserver_admission_webhook_fail_open_count{job="apiserver", instance="a", name="kept.plugin.usher.internal", type="validating"}
    values: 0+1x9
  alert_rule_test:
  - eval_time: 9m
    alertname: UsherBypassed
    exp_alerts:
    - exp_labels: {severity: warning, name: kept.plugin.usher.internal}
      exp_annotations:
        summary: The apiserver admits requests unchecked because its calls to usher fail, at the entry kept.plugin.usher.internal.

- name: usher is ejected by a person, and then twice for a short time by the watchdog
  interval: 1m
  input_series:
  - series: usher_ejected{by="person"}
    values: 0 1x3 0x55
  - series: usher_ejected{by="watchdog"}
    values: 0x9 1 0x49
  - series: usher_watchdog_actions_total{action="eject", result="ok"}
    values: 1x34 2x25
  alert_rule_test:
  - {eval_time: 0m, alertname: UsherEjected}
  - eval_time: 3m
    alertname: UsherEjected
    exp_alerts:
    - exp_labels: {severity: warning, by: person}
      exp_annotations:
        summary: A person has ejected usher, so that the apiserver calls the plugins directly.
  - {eval_time: 6m, alertname: UsherEjected}
  - eval_time: 20m
    alertname: UsherEjected
    exp_alerts:
    - exp_labels: {severity: warning, by: watchdog}
      exp_annotations:
        summary: A watchdog has ejected usher, so that the apiserver calls the plugins directly.
  - {eval_time: 30m, alertname: UsherEjected}
  - eval_time: 40m
    alertname: UsherEjected
    exp_alerts:
    - exp_labels: {severity: warning, by: watchdog}
      exp_annotations:
        summary: A watchdog has ejected usher, so that the apiserver calls the plugins directly.
  - {eval_time: 55m, alertname: UsherEjected}

- name: an eject works at the second try, and its undo never does
  interval: 1m
  input_series:
  - series: usher_watchdog_actions_total{action="eject", result="error"}
    values: 0 0 1x18
  - series: usher_watchdog_actions_total{action="eject", result="ok"}
    values: 0 0 1x18
  - series: usher_watchdog_actions_total{action="undo", result="error"}
    values: 0x9 5+5x10
  - series: usher_watchdog_actions_total{action="undo", result="ok"}
    values: 0x20
  alert_rule_test:
  - {eval_time: 4m, alertname: UsherWatchdogFailing}
  - eval_time: 12m
    alertname: UsherWatchdogFailing
    exp_alerts:
    - exp_labels: {severity: critical, action: undo}
      exp_annotations:
        summary: The watchdog's undo fails.

- name: an unpark works, which is no eject, and a later one fails
  interval: 1m
  input_series:
  - series: usher_ejected{by="watchdog"}
    values: 0x20
  - series: usher_watchdog_actions_total{action="unpark", result="ok"}
    values: 0 0 1x18
  - series: usher_watchdog_actions_total{action="unpark", result="error"}
    values: 0x9 5+5x10
  alert_rule_test:
  - {eval_time: 4m, alertname: UsherEjected}
  - {eval_time: 4m, alertname: UsherWatchdogFailing}
  - eval_time: 12m
    alertname: UsherWatchdogFailing
    exp_alerts:
    - exp_labels: {severity: critical, action: unpark}
      exp_annotations:
        summary: The watchdog's unpark fails.

- name: the watchdog is replaced, and then removed
  interval: 1m
  input_series:
  - series: usher_watchdog_armed{instance="a"}
    values: 1x4 stale
  - series: usher_watchdog_armed{instance="b"}
    values: _x7 1x12 stale
  alert_rule_test:
  - {eval_time: 6m, alertname: UsherWatchdogAbsent}
  - {eval_time: 15m, alertname: UsherWatchdogAbsent}
  - {eval_time: 24m, alertname: UsherWatchdogAbsent}
  - eval_time: 26m
    alertname: UsherWatchdogAbsent
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: usher's watchdog is not scraped, so an unreachable usher may not be ejected.
  - {eval_time: 85m, alertname: UsherWatchdogAbsent}

- name: the watchdog keeps crashing
  interval: 1m
  input_series:
  - series: up{job="usher-watchdog"}
    values: 0x90
  alert_rule_test:
  - eval_time: 85m
    alertname: UsherWatchdogAbsent
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: usher's watchdog is not scraped, so an unreachable usher may not be ejected.

- name: usher vanishes
  interval: 1m
  input_series:
  - series: usher_plugins{type="Mutating"}
    values: 0x9 stale
  alert_rule_test:
  - {eval_time: 16m, alertname: UsherWatchdogAbsent}
  - {eval_time: 14m, alertname: UsherAbsent}
  - eval_time: 16m
    alertname: UsherAbsent
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of usher is scraped.

- name: a replica's state turns bad
  interval: 1m
  input_series:
  - series: usher_leader{instance="a"}
    values: 1x9 0x15
  - series: usher_leader{instance="b"}
    values: 0x25
  - series: usher_sync_failing{source="entries"}
    values: 0x9 1x15
  - series: usher_sync_failing{source="cluster"}
    values: 0x25
  - series: usher_certificate_expiry_timestamp_seconds{certificate="serving"}
    values: 518400x25 # six days
  - series: usher_certificate_expiry_timestamp_seconds{certificate="ca"}
    values: 691200x25 # eight
  - series: usher_review_overhead_seconds_bucket{le="0.1"}
    values: 0+100x9 995+95x15
  - series: usher_review_overhead_seconds_bucket{le="0.5"}
    values: 0+100x25
  - series: usher_review_overhead_seconds_bucket{le="+Inf"}
    values: 0+100x25
  alert_rule_test:
  - {eval_time: 11m, alertname: UsherNoLeader}
  - eval_time: 13m
    alertname: UsherNoLeader
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: No replica of usher leads, so changes to plugins are not registered.
  - eval_time: 16m
    alertname: UsherSyncFailing
    exp_alerts:
    - exp_labels: {severity: warning, source: entries}
      exp_annotations:
        summary: usher cannot keep up with its entries, and serves what it had.
  - eval_time: 11m
    alertname: UsherCertificateExpiring
    exp_alerts:
    - exp_labels: {severity: warning, certificate: serving}
      exp_annotations:
        summary: usher's serving certificate ends within a week.
  - {eval_time: 15m, alertname: UsherSlow}
  - eval_time: 24m
    alertname: UsherSlow
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: usher itself adds over 100 ms to one review in a hundred.

- name: plugins go wrong
  interval: 1m
  input_series:
  - series: up{job="usher", instance="a"}
    values: 1x15
  - series: usher_plugin_healthy{plugin="dead", cause="timeout"}
    values: 0x15
  - series: usher_plugin_healthy{plugin="fickle", cause="hung_up"}
    values: 0 stale 0
  - series: usher_plugin_healthy{plugin="fickle", cause="http_status"}
    values: _ 0 stale
  - series: usher_plugin_healthy{plugin="mended", cause="timeout"}
    values: 0 0 stale
  - series: usher_plugin_healthy{plugin="typo", cause="invalid_plugin"}
    values: 0x15
  - series: usher_plugin_healthy{plugin="well"}
    values: 1x15
  - series: usher_plugin_invalid{plugin="typo"}
    values: 1x15
  - series: usher_plugin_invalid{plugin="well"}
    values: 0x15
  - series: usher_plugin_calls_total{job="usher", instance="a", plugin="dead", mode="Enforce", outcome="failed", cause="timeout"}
    values: _x10 1x5
  - series: usher_plugin_calls_total{job="usher", instance="a", plugin="trial", mode="Shadow", outcome="failed", cause="timeout"}
    values: 0+1x15
  - series: usher_plugin_calls_total{job="usher", instance="a", plugin="busy", mode="Enforce", outcome="failed", cause="timeout", turn="completing"}
    values: 0+1x15
  - series: usher_plugin_calls_total{job="usher", instance="a", plugin="optional", mode="Enforce", outcome="failed-open", cause="unreachable"}
    values: 0+1x15
  - series: usher_plugin_call_duration_seconds_bucket{plugin="slow", le="1"}
    values: 0+95x15
  - series: usher_plugin_call_duration_seconds_bucket{plugin="slow", le="2.5"}
    values: 0+100x15
  - series: usher_plugin_call_duration_seconds_bucket{plugin="slow", le="+Inf"}
    values: 0+100x15
  - series: usher_plugin_call_duration_seconds_bucket{plugin="well", le="1"}
    values: 0+100x15
  - series: usher_plugin_call_duration_seconds_bucket{plugin="well", le="+Inf"}
    values: 0+100x15
  alert_rule_test:
  - eval_time: 2m
    alertname: UsherPluginDown
    exp_alerts:
    - exp_labels: {severity: warning, plugin: dead, cause: timeout}
      exp_annotations:
        summary: The plugin dead is unhealthy (timeout), so its failure policy applies.
    - exp_labels: {severity: warning, plugin: fickle, cause: hung_up}
      exp_annotations:
        summary: The plugin fickle is unhealthy (hung_up), so its failure policy applies.
    - exp_labels: {severity: warning, plugin: fickle, cause: http_status}
      exp_annotations:
        summary: The plugin fickle is unhealthy (http_status), so its failure policy applies.
  - eval_time: 6m
    alertname: UsherPluginInvalid
    exp_alerts:
    - exp_labels: {severity: warning, plugin: typo}
      exp_annotations:
        summary: The definition of the plugin typo is invalid, so its calls fail.
  - eval_time: 11m
    alertname: UsherPluginFailing
    exp_alerts:
    - exp_labels: {severity: critical, plugin: dead, cause: timeout}
      exp_annotations:
        summary: Requests are refused because calls to the plugin dead fail (timeout).
  - eval_time: 11m
    alertname: UsherPluginSkipped
    exp_alerts:
    - exp_labels: {severity: warning, plugin: optional, cause: unreachable}
      exp_annotations:
        summary: Requests are admitted without the plugin optional because calls to it fail (unreachable).
  - eval_time: 13m
    alertname: UsherPluginSlow
    exp_alerts:
    - exp_labels: {severity: warning, plugin: slow}
      exp_annotations:
        summary: The plugin slow takes over a second for one call in a hundred.
