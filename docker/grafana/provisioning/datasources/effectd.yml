apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090

  - name: effectd
    uid: effectd
    type: yesoreyeram-infinity-datasource
    url: http://effectd:8000
    jsonData:
      auth_method: bearerToken
      allowedHosts: ["http://effectd:8000"]
    secureJsonData:
      bearerToken: $EFFECTD_KEY
