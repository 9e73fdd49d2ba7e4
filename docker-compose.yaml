# detl on Airflow with Celery workers. docs/deployment.md has the steps; docker/write-env.py writes .env.
name: detl

x-environment: &environment
  DETL_HOME: /project
  DETL_DATABASE_URL: postgresql://omop:${DETL_WAREHOUSE_PASSWORD:?run docker/write-env.py}@postgres:5432/omop
  DETL_PSEUDONYM_KEY: ${DETL_PSEUDONYM_KEY:-}
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__DAGS_FOLDER: /project/dags
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT: "120"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${DETL_FERNET_KEY:?run docker/write-env.py}
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
  AIRFLOW__API__SECRET_KEY: ${DETL_API_SECRET:?run docker/write-env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${DETL_JWT_SECRET:?run docker/write-env.py}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${DETL_AIRFLOW_DB_PASSWORD:?run docker/write-env.py}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${DETL_REDIS_PASSWORD:?run docker/write-env.py}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
  # Redis would hand out a second time any task that takes longer than this.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "259200"
  # A task may wait for a worker through a long load. After six hours it is queued anew, in case its message was lost.
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "21600"
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL: "10"  # its token ends with that time
  AIRFLOW__SCHEDULER__NUM_STUCK_IN_QUEUED_RETRIES: "1000"
  AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT: "180"
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /opt/airflow/logs

# Docker's default driver keeps all output for ever.
x-logging: &logging
  driver: local

x-airflow: &airflow
  image: detl:local
  pull_policy: never
  user: "${DETL_UID:?run docker/write-env.py}:0"
  init: true
  logging: *logging
  restart: unless-stopped
  environment: *environment
  volumes:
    - ${DETL_PROJECT:?run docker/write-env.py}:/project:ro
    - logs:/opt/airflow/logs
  depends_on:
    redis: {condition: service_healthy}
    migrate: {condition: service_completed_successfully}

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 90s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    logging: *logging
    shm_size: 1gb
    # The text of an error can quote a patient's value, so the log holds none.
    command: >-
      postgres -c shared_buffers=1GB -c maintenance_work_mem=256MB -c max_wal_size=4GB -c max_connections=200
      -c max_locks_per_transaction=256
      -c log_min_messages=log -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_PASSWORD: ${DETL_POSTGRES_PASSWORD:?run docker/write-env.py}
      DETL_AIRFLOW_DB_PASSWORD: ${DETL_AIRFLOW_DB_PASSWORD:?run docker/write-env.py}
      DETL_WAREHOUSE_PASSWORD: ${DETL_WAREHOUSE_PASSWORD:?run docker/write-env.py}
    ports:
      - 127.0.0.1:${DETL_POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./docker/create-databases.sql:/docker-entrypoint-initdb.d/create-databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which the server opens only once it is set up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 5s

  redis:
    image: redis:7.2
    restart: unless-stopped
    logging: *logging
    user: redis
    command: [sh, -c, 'exec redis-server --appendonly yes --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${DETL_REDIS_PASSWORD:?run docker/write-env.py}
    volumes:
      - redis:/data
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  migrate:
    <<: *airflow
    build: .
    restart: "no"
    command: [airflow, db, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command:
      - sh
      - -c
      - >-
        (umask 077 && printf '{"admin": "%s"}' "$$DETL_ADMIN_PASSWORD" > "$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE")
        && exec airflow api-server
    environment:
      <<: *environment
      DETL_ADMIN_PASSWORD: ${DETL_ADMIN_PASSWORD:?run docker/write-env.py}
    ports:
      - 127.0.0.1:${DETL_WEB_PORT:-8080}:8080
    volumes:
      - ${DETL_PROJECT:?run docker/write-env.py}:/project:ro
      # Writable, for the editor's saving.
      - ${DETL_PROJECT:?run docker/write-env.py}/include:/project/include
      - logs:/opt/airflow/logs
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: [python, -m, detl.orchestration.preloaded, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  worker:
    <<: *airflow
    command: [sh, -c, 'exec python -m detl.orchestration.preloaded celery worker --skip-serve-logs --celery-hostname "worker@$$(uname -n)" --pid "$$(mktemp -u)"']
    deploy:
      replicas: 2
    depends_on:
      redis: {condition: service_healthy}
      api-server: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, 'celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --timeout 10 --destination "worker@$$(uname -n)"']

  # Idle until a partner's file says `follow`. Its health is on the partner's page, and in the alerts.
  follower:
    <<: *airflow
    command: [detl, follow]

volumes:
  postgres:
  redis:
  logs:
