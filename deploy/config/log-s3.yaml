# /etc/anchord/log.yaml for each front end of a log on S3 and MySQL. See docs/scale-out.md.
data: /var/lib/anchord-log

# The load balancer in front of them all.
public_url: https://log.example.org
listen: 127.0.0.1:8080
metrics_listen: 127.0.0.1:9463

witnesses: witnesses.policy
log_format: json

# The secrets go in /etc/anchord/log.env, with mode 0600:
#   ANCHORD_S3_ACCESS_KEY=...
#   ANCHORD_S3_SECRET_KEY=...
#   ANCHORD_S3_MYSQL=anchord:PASSWORD@tcp(mysql.example.org:3306)/anchord?tls=true
s3:
  endpoint: https://s3.example.org
  bucket: anchord-tiles
  archive_bucket: anchord-archive
