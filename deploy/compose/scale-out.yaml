# The services of compose.yaml, with the log on MariaDB and SeaweedFS behind two front ends.
name: anchord-scale-out

x-storage: &storage
  ANCHORD_S3_ENDPOINT: http://seaweedfs:8333
  ANCHORD_S3_BUCKET: tiles
  ANCHORD_S3_ARCHIVE_BUCKET: archive
  ANCHORD_S3_ACCESS_KEY: anchord
  ANCHORD_S3_SECRET_KEY: &s3-secret ${S3_SECRET_KEY:?put a random one in .env}
  ANCHORD_S3_MYSQL: anchord:${MYSQL_PASSWORD:?put a random one in .env}@tcp(mariadb:3306)/anchord
  AWS_EC2_METADATA_DISABLED: "true"

x-front-end: &front-end
  extends: {file: compose.yaml, service: log}
  environment: *storage
  networks: [default, storage]

services:
  mariadb:
    image: mariadb:10.11
    command: [--skip-name-resolve, --max-connections=1000]
    environment:
      MARIADB_DATABASE: anchord
      MARIADB_USER: anchord
      MARIADB_PASSWORD: ${MYSQL_PASSWORD:?put a random one in .env}
      MARIADB_RANDOM_ROOT_PASSWORD: "1"
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 5s
      start_period: 2m
    volumes: [mariadb:/var/lib/mysql]
    networks: [storage]
    restart: unless-stopped

  # Only its S3 gateway asks for a key, so the other parts stay on the container's loopback.
  seaweedfs:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.port=9333
      - -master.electionTimeout=1s
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.port=8080
      - -volume.max=1024
      - -filer.port=8888
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: anchord
      AWS_SECRET_ACCESS_KEY: *s3-secret
    volumes: [seaweedfs:/data]
    networks: [storage]
    restart: unless-stopped
    stop_grace_period: 30s

  buckets:
    image: *seaweedfs
    network_mode: service:seaweedfs
    entrypoint: [sh, -c]
    command:
      - |
        ask() { echo "$$1" | weed shell -master=127.0.0.1:9333 -filer=127.0.0.1:8888; }
        for bucket in tiles archive; do
          tries=0
          until ask s3.bucket.list | grep -qw $$bucket; do
            [ $$((tries += 1)) -le 60 ] || exit 1
            ask "s3.bucket.create -name $$bucket"
            sleep 1
          done
        done
    depends_on: [seaweedfs]

  setup:
    extends: {file: compose.yaml, service: setup}
    environment: *storage
    volumes: [log-2:/volumes/log-2]
    networks: [storage]
    depends_on:
      mariadb: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}

  log: *front-end
  log-2:
    <<: *front-end
    volumes: [log-2:/data]
    ports: !override ["127.0.0.1:8082:8080"]

  witness-a:
    extends: {file: compose.yaml, service: witness-a}
  witness-b:
    extends: {file: compose.yaml, service: witness-b}
  witness-c:
    extends: {file: compose.yaml, service: witness-c}
  monitor:
    extends: {file: compose.yaml, service: monitor}

networks:
  storage: {internal: true}

volumes:
  mariadb:
  seaweedfs:
  public:
  log:
  log-2:
  witness-a:
  witness-b:
  witness-c:
  monitor:
