# A log on SQLite, three witnesses of which two must cosign, and a monitor.
name: anchord

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile, target: anchord}
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    setup: {condition: service_completed_successfully}

x-witness: &witness
  <<: *server
  command: [witness, --data, /data, --listen, "0.0.0.0:8081", --logs, /public/policy]

# The origin is fixed at the first start.
x-identity: &identity
  ANCHORD_ORIGIN: ${ANCHORD_ORIGIN:-anchord.local/compose}
  ANCHORD_PUBLIC_URL: ${ANCHORD_PUBLIC_URL:-http://127.0.0.1:8080}

services:
  setup:
    <<: *confined
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: setup}
    command:
      - witness-a=http://witness-a:8081
      - witness-b=http://witness-b:8081
      - witness-c=http://witness-c:8081
    environment: *identity
    volumes:
      - public:/volumes/public
      - log:/volumes/log
      - witness-a:/volumes/witness-a
      - witness-b:/volumes/witness-b
      - witness-c:/volumes/witness-c

  log:
    <<: *server
    command: [serve, --witnesses, /public/policy, --witness-interval, 0s]
    environment:
      <<: *identity
      ANCHORD_METRICS_LISTEN: 0.0.0.0:9463
    volumes: [log:/data, "public:/public:ro"]
    ports: ["127.0.0.1:8080:8080"]

  witness-a:
    <<: *witness
    volumes: [witness-a:/data, "public:/public:ro"]
  witness-b:
    <<: *witness
    volumes: [witness-b:/data, "public:/public:ro"]
  witness-c:
    <<: *witness
    volumes: [witness-c:/data, "public:/public:ro"]

  monitor:
    <<: *server
    entrypoint: [anchor-verify]
    command: [monitor, --log-policy, /public/policy, --url, "http://log:8080", --state, /data, --metrics, "0.0.0.0:9464"]
    volumes: [monitor:/data, "public:/public:ro"]

volumes:
  public:
  log:
  witness-a:
  witness-b:
  witness-c:
  monitor:
