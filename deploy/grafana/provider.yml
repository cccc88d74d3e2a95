apiVersion: 1
providers:
  - {name: GeoCluster, type: file, options: {path: /etc/grafana/dashboards}}
