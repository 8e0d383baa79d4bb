apiVersion: 1

providers:
  - name: effectd
    type: file
    options:
      path: /var/lib/grafana/dashboards
