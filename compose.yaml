# Two replicas and two workers that share only PostgreSQL. See docs/deployment.md.
x-bpserve: &bpserve
  build: .
  restart: unless-stopped
  read_only: true
  environment:
    BPSERVE_DATABASE_URL: postgresql://bpserve@database/bpserve
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password} # outside the URL, it needs no escaping
    BPSERVE_API_KEY: ${BPSERVE_API_KEY:?choose a key}
    BPSERVE_PREDICT_KEY: ${BPSERVE_PREDICT_KEY:-}
  depends_on:
    database:
      condition: service_healthy
  deploy:
    replicas: 2

services:
  web:
    <<: *bpserve
    command: serve --trainers 0
    ports:
      - 127.0.0.1:8000-8001:8000

  worker:
    <<: *bpserve
    command: worker --trainers 1
    healthcheck:
      disable: true

  database:
    image: postgres:17
    command: postgres -c max_connections=300 # each web worker may open ten, and a replica has up to 8
    restart: unless-stopped
    environment:
      POSTGRES_USER: bpserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username bpserve
      interval: 2s
      retries: 30

volumes:
  database:
