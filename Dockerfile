FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.txt "/source[celery,kafka,openlineage,parquet,statsd]" \
    && rm -r /source

# The containers run as the project's owner, whose id is not known here, in the group 0.
ENV AIRFLOW_HOME=/opt/airflow HOME=/opt/airflow USER=airflow
RUN install -d -m 0770 /opt/airflow /opt/airflow/logs
WORKDIR /opt/airflow
USER 50000:0
