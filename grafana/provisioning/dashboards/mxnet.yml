apiVersion: 1
providers:
  - name: MXNet
    folder: MXNet
    type: file
    options:
      path: /etc/grafana/dashboards
