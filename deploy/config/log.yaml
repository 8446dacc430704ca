# /etc/anchord/log.yaml. docs/configuration.md explains every setting.
data: /var/lib/anchord-log

# Set this before the first start: less its scheme, it becomes the log's origin, which cannot change.
public_url: https://log.example.org

# For a proxy on this machine that ends TLS. To do without one, listen on
# 0.0.0.0:8443 and give tls_cert and tls_key.
listen: 127.0.0.1:8080
metrics_listen: 127.0.0.1:9463

witnesses: witnesses.policy
log_format: json
