-- psql runs this once, on an empty volume. Neither user is a superuser, and neither can open the other's database.
\getenv airflow_password DETL_AIRFLOW_DB_PASSWORD
\getenv warehouse_password DETL_WAREHOUSE_PASSWORD
CREATE USER airflow PASSWORD :'airflow_password';
CREATE DATABASE airflow OWNER airflow;
CREATE USER omop PASSWORD :'warehouse_password';
CREATE DATABASE omop OWNER omop TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C';
CREATE ROLE detl_preview ROLE omop;  -- for the editor's previews
REVOKE ALL ON DATABASE airflow, omop FROM PUBLIC;
