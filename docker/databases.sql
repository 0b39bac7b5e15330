-- Run once by the Postgres image: a database for Airflow, one for the index, and a role that only reads it.
\getenv airflow_password AIRFLOW_DB_PASSWORD
\getenv writer_password WRITER_PASSWORD
\getenv reader_password READER_PASSWORD

CREATE ROLE airflow LOGIN PASSWORD :'airflow_password';
CREATE DATABASE airflow OWNER airflow;
REVOKE CONNECT ON DATABASE airflow FROM PUBLIC;

CREATE ROLE psirag_writer LOGIN PASSWORD :'writer_password';
CREATE ROLE psirag_reader LOGIN PASSWORD :'reader_password';
CREATE DATABASE psirag OWNER psirag_writer;
REVOKE CONNECT ON DATABASE psirag FROM PUBLIC;
GRANT CONNECT ON DATABASE psirag TO psirag_reader;

\connect psirag
CREATE EXTENSION vector;
ALTER DEFAULT PRIVILEGES FOR ROLE psirag_writer GRANT USAGE ON SCHEMAS TO psirag_reader;
ALTER DEFAULT PRIVILEGES FOR ROLE psirag_writer GRANT SELECT ON TABLES TO psirag_reader;
