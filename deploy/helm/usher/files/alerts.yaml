# Prometheus alert rules for usher. docs/operations.md says what to do about each.
#
# A counter of failures has no series until the first failure, and increase()
# is blind to a series that begins at 1. So the rules on such counters have a
# second half: the series exists now, and some recent scrape of its target lacked it.
groups:
# These two also read the apiserver's metrics, so they work while usher is down.
# usher denies each probe, so for probe.usher.internal a rejection with no_error is one that arrived.
# Entries named NAME.native.usher.internal or NAME.native-2.usher.internal are those of an eject, and call no usher.
- name: usher-apiserver
  rules:
  # Any of three signs counts: a prober says so; one apiserver loses over a quarter of its probes; or
  # nobody probes, and an entry has refused a request. A lost probe leaves the window before "for" ends.
  - alert: UsherUnreachable
    expr: |
      count(
        usher_reachable == 0
        or
        sum by (job, instance) (increase(apiserver_admission_webhook_rejection_count{
          name="probe.usher.internal", error_type="calling_webhook_error"}[2m]))
        > 0.25 * sum by (job, instance) (increase(apiserver_admission_webhook_rejection_count{
          name="probe.usher.internal"}[2m]))
        or
        (
          increase(apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",
            name=~".+[.]usher[.]internal", name!~"(probe|.+[.]native(-[0-9]+)?)[.]usher[.]internal"}[5m]) > 0
          or apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",
            name=~".+[.]usher[.]internal", name!~"(probe|.+[.]native(-[0-9]+)?)[.]usher[.]internal"}
          and count_over_time(apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",
            name=~".+[.]usher[.]internal", name!~"(probe|.+[.]native(-[0-9]+)?)[.]usher[.]internal"}[5m])
            < on (job, instance) group_left () max by (job, instance) (sum_over_time(up[5m]))
        )
        unless on () usher_reachable
        unless on () increase(apiserver_admission_webhook_rejection_count{name="probe.usher.internal"}[2m]) > 0
      )
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: The apiserver cannot reach usher.
  # In an eject an IfNeeded mutator keeps its entry's name, and its own failures count under that name.
  # So a lone mutator's entry does not count around an eject, or while all probes arrive.
  - alert: UsherBypassed
    expr: |
      sum by (name) (
        (
          increase(apiserver_admission_webhook_fail_open_count{
            name=~".+[.]usher[.]internal", name!~".+[.]native(-[0-9]+)?[.]usher[.]internal"}[5m]) > 0
          or apiserver_admission_webhook_fail_open_count{
            name=~".+[.]usher[.]internal", name!~".+[.]native(-[0-9]+)?[.]usher[.]internal"}
          and count_over_time(apiserver_admission_webhook_fail_open_count{
            name=~".+[.]usher[.]internal", name!~".+[.]native(-[0-9]+)?[.]usher[.]internal"}[5m])
            < on (job, instance) group_left () max by (job, instance) (sum_over_time(up[5m]))
        )
        unless (
          apiserver_admission_webhook_fail_open_count{type="admit", name=~".+[.]plugin(-[0-9]+)?[.]usher[.]internal"}
          and on () (
            max_over_time(usher_ejected[6m]) == 1
            or increase(apiserver_admission_webhook_rejection_count{
              name="probe.usher.internal", error_type="no_error"}[2m]) > 0
            unless on () increase(apiserver_admission_webhook_rejection_count{
              name="probe.usher.internal", error_type="calling_webhook_error"}[6m]) > 0
          )
        )
      )
    labels:
      severity: warning
    annotations:
      summary: The apiserver admits requests unchecked because its calls to usher fail, at the entry {{ $labels.name }}.

# The chart leaves this group out if the watchdog is switched off.
- name: usher-watchdog
  rules:
  # The counter catches an eject that began and ended between two scrapes.
  - alert: UsherEjected
    expr: |
      max by (by) (
        usher_ejected == 1
        or max_over_time(usher_ejected{by="watchdog"}[15m]) == 1
        or usher_ejected{by="watchdog"}
        and on () increase(usher_watchdog_actions_total{action="eject", result="ok"}[15m]) > 0
      )
    labels:
      severity: warning
    annotations:
      summary: A {{ $labels.by }} has ejected usher, so that the apiserver calls the plugins directly.
  - alert: UsherWatchdogFailing
    expr: |
      sum by (action) (increase(usher_watchdog_actions_total{result="error"}[5m])) > 0
      unless sum by (action) (increase(usher_watchdog_actions_total{result="ok"}[5m])) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: The watchdog's {{ $labels.action }} fails.
  # It ends after an hour if no Pod is left to scrape, since the watchdog may have been removed on purpose.
  - alert: UsherWatchdogAbsent
    expr: |
      count(last_over_time(usher_watchdog_armed[1h]) or up{job="usher-watchdog"} == 0)
      unless on () usher_watchdog_armed
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: usher's watchdog is not scraped, so an unreachable usher may not be ejected.

- name: usher
  rules:
  - alert: UsherAbsent
    expr: absent(usher_plugins)
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No replica of usher is scraped.
  - alert: UsherNoLeader
    expr: max(usher_leader) == 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: No replica of usher leads, so changes to plugins are not registered.
  - alert: UsherSyncFailing
    expr: max by (source) (usher_sync_failing) == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: usher cannot keep up with its {{ $labels.source }}, and serves what it had.
  - alert: UsherCertificateExpiring
    expr: min by (certificate) (usher_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: usher's {{ $labels.certificate }} certificate ends within a week.
  - alert: UsherSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(usher_review_overhead_seconds_bucket[5m]))) > 0.1
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: usher itself adds over 100 ms to one review in a hundred.

- name: usher-plugins
  rules:
  # The first half keeps a cause for a while, so that causes which take turns do not restart "for".
  - alert: UsherPluginDown
    expr: |
      max by (plugin, cause) (last_over_time(usher_plugin_healthy{cause!="invalid_plugin"}[2m]) == 0)
      and on (plugin) usher_plugin_healthy == 0
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: The plugin {{ $labels.plugin }} is unhealthy ({{ $labels.cause }}), so its failure policy applies.
  - alert: UsherPluginInvalid
    expr: max by (plugin) (usher_plugin_invalid) == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The definition of the plugin {{ $labels.plugin }} is invalid, so its calls fail.
  - alert: UsherPluginFailing
    expr: |
      sum by (plugin, cause) (
        increase(usher_plugin_calls_total{outcome="failed", mode="Enforce", turn!="completing"}[5m]) > 0
        or usher_plugin_calls_total{outcome="failed", mode="Enforce", turn!="completing"}
        and count_over_time(usher_plugin_calls_total{outcome="failed", mode="Enforce", turn!="completing"}[5m])
          < on (job, instance) group_left () max by (job, instance) (sum_over_time(up[5m]))
      )
    labels:
      severity: critical
    annotations:
      summary: Requests are refused because calls to the plugin {{ $labels.plugin }} fail ({{ $labels.cause }}).
  - alert: UsherPluginSkipped
    expr: |
      sum by (plugin, cause) (
        increase(usher_plugin_calls_total{outcome="failed-open", mode="Enforce"}[5m]) > 0
        or usher_plugin_calls_total{outcome="failed-open", mode="Enforce"}
        and count_over_time(usher_plugin_calls_total{outcome="failed-open", mode="Enforce"}[5m])
          < on (job, instance) group_left () max by (job, instance) (sum_over_time(up[5m]))
      )
    labels:
      severity: warning
    annotations:
      summary: Requests are admitted without the plugin {{ $labels.plugin }} because calls to it fail ({{ $labels.cause }}).
  - alert: UsherPluginSlow
    expr: histogram_quantile(0.99, sum by (plugin, le) (rate(usher_plugin_call_duration_seconds_bucket[5m]))) > 1
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The plugin {{ $labels.plugin }} takes over a second for one call in a hundred.
