# Example alert rules for Prometheus. They expect a scrape job named "limpet",
# as in docs/operations.md. Fit the times to your links and sensors.
groups:
  - name: limpet
    rules:
      - alert: LimpetDown
        expr: up{job="limpet"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: LimpetStorageNotWorking
        expr: limpet_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses what it would have to store; run 'limpet status'"

      - alert: LimpetLosingMessages
        expr: increase(limpet_messages_dropped_total{reason=~"queue_full|store_full|damaged"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} discards messages: {{ $labels.reason }}"

      - alert: LimpetAlarm
        expr: limpet_alarm == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has the alarm {{ $labels.name }}; run 'limpet status'"

      - alert: LimpetNoMessages
        expr: sum without (qos) (increase(limpet_messages_received_total[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has received nothing for an hour"

      - alert: LimpetRestarting
        expr: resets(limpet_uptime_seconds[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting; check its power supply and its log"

      - alert: LimpetStoreFillingUp
        expr: predict_linear(limpet_storage_used_bytes[6h], 86400) > limpet_storage_max_bytes
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will reach storage.max_size within a day"

      - alert: LimpetDiskLow
        expr: limpet_storage_free_bytes < 2 * limpet_storage_min_free_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near storage.min_free"

      - alert: LimpetSlowCard
        expr: histogram_quantile(0.9, rate(limpet_storage_sync_seconds_bucket[30m])) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "syncs on {{ $labels.instance }} take over a second; the card may be failing"

      - alert: LimpetNearMemoryLimit
        expr: limpet_memory_used_bytes > 0.7 * limpet_memory_max_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near the share of limits.max_memory at which growth is refused"

      - alert: LimpetNearSessionLimit
        expr: sum without (state) (limpet_sessions) > 0.9 * limpet_sessions_max
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near limits.max_sessions; see 'limpet sessions prune'"

      - alert: LimpetBridgeDown
        expr: limpet_bridge_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "bridge {{ $labels.bridge }} of {{ $labels.instance }} is down; 'limpet bridge list' has the cause"

      - alert: LimpetBridgeBehind
        expr: limpet_bridge_spool_oldest_age_seconds > 3600 and limpet_bridge_up == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "bridge {{ $labels.bridge }} of {{ $labels.instance }} is over an hour behind"

      - alert: LimpetSerialPortDown
        expr: limpet_serial_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "serial port {{ $labels.port }} of {{ $labels.instance }} gives no readings"

      - alert: LimpetSerialNoise
        expr: rate(limpet_serial_rejects_total[15m]) > 0.1 * rate(limpet_serial_readings_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "serial port {{ $labels.port }} of {{ $labels.instance }} rejects much of its input; check the wiring and baud"
