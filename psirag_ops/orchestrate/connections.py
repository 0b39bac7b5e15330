"""Credentials from Airflow connections. They stay in the task's memory, out of its environment and XCom."""

import re
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import fsspec.config
from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from pydantic import SecretStr

from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.orchestrate.definition import Definition
from psirag_ops.settings.load import Settings, load_settings

_SCHEME = "sqlalchemy_scheme"


def connected_settings(definition: Definition) -> Settings:
    """The definition's settings with its servers filled in. Also makes `s3://` use its S3 connection."""
    ids = definition.airflow.connections
    flags: dict[str, Any] = {}
    if ids.postgres and ids.opensearch:
        flags["postgres"] = postgres_url(_get(ids.postgres))
        flags["opensearch"] = opensearch_url(_get(ids.opensearch))
    for section, names in (("llm", ids.llm), ("embed", ids.embed)):
        if servers := [_get(name) for name in names]:
            if len({server.password or None for server in servers}) > 1:
                raise InputError(f"the connections {', '.join(names)} have different API keys; give them one")
            flags[section] = {"url": ",".join(map(llm_url, servers)), "api_key": servers[0].password or None}
    if ids.databases:
        urls = {source: database_url(_get(name)) for source, name in ids.databases.items()}
        flags["sources"] = {source: {"database": SecretStr(url)} for source, url in urls.items()}
    if ids.s3:
        # A file system pickles with these options, which is how Spark's executors get them.
        fsspec.config.conf["s3"] = s3_options(_get(ids.s3))
    return load_settings(definition.path, **flags)


def spark_conf(definition: Definition) -> dict[str, str]:
    name = definition.airflow.connections.spark
    return definition.airflow.spark_conf | ({"spark.master": spark_master(_get(name))} if name else {})


def postgres_url(connection: Connection) -> str:
    """The extras are libpq's parameters, such as `sslmode`."""
    return _database_url("postgresql", connection)


def database_url(connection: Connection) -> str:
    """For SQLAlchemy. Its dialect is the extra `sqlalchemy_scheme`, or else the connection's type."""
    return _database_url(connection.extra_dejson.get(_SCHEME) or connection.conn_type or "", connection)


def opensearch_url(connection: Connection) -> str:
    scheme, _, rest = _web_address(connection).partition("://")
    return f"{scheme}://{_login(connection)}{rest}{_query(connection)}"


def llm_url(connection: Connection) -> str:
    address = _web_address(connection)
    return address if urlsplit(address).path else f"{address}/v1"


def spark_master(connection: Connection) -> str:
    """As the Spark provider reads it: a whole master in the host, or a standalone master's host and port."""
    master = _join(_host(connection), connection.port)
    return f"{connection.conn_type}://{master}" if connection.port and "://" not in master else master


def s3_options(connection: Connection) -> dict[str, Any]:
    """From the fields that the Amazon provider uses. What is missing comes from the machine's own role."""
    extra = connection.extra_dejson
    options = {
        "key": connection.login,
        "secret": connection.password,
        "token": extra.get("aws_session_token"),
        "endpoint_url": extra.get("endpoint_url"),
        "client_kwargs": {key: extra[key] for key in ("region_name", "verify") if key in extra},
    }
    return {name: value for name, value in options.items() if value}


def _database_url(scheme: str, connection: Connection) -> str:
    authority = f"{_login(connection)}{_join(_host(connection), connection.port)}"
    return f"{scheme}://{authority}/{quote(connection.schema or '', safe='')}{_query(connection)}"


def _get(name: str) -> Connection:
    try:
        connection: Connection = Connection.get(name)
    except AirflowNotFoundException:
        # Airflow says the same when its secrets backend is down, so this is worth a retry.
        raise UnavailableError(
            f"Airflow has no connection {name}; add it, as `psirag docs deployment` shows"
        ) from None
    return connection


def _host(connection: Connection) -> str:
    if not connection.host:
        raise InputError(f"the connection {connection.conn_id} has no host; add one")
    return connection.host


def _web_address(connection: Connection) -> str:
    """Airflow has three places for a scheme: the host, the schema field, and a URI's own scheme."""
    scheme, _, rest = _host(connection).rpartition("://")
    host, _, path = rest.partition("/")
    if connection.schema in ("http", "https"):
        scheme = scheme or connection.schema
    else:
        path = path or connection.schema or ""
    scheme = scheme or ("http" if connection.conn_type == "http" else "https")
    return f"{scheme}://{_join(host, connection.port)}/{path}".rstrip("/")


def _join(host: str, port: int | None) -> str:
    if re.fullmatch(r"[\da-f]*(:[\da-f]*){2,}", host, re.IGNORECASE):
        host = f"[{host}]"
    return f"{host}:{port}" if port else host


def _login(connection: Connection) -> str:
    if not connection.login:
        return ""
    password = f":{quote(connection.password, safe='')}" if connection.password else ""
    return f"{quote(connection.login, safe='')}{password}@"


def _query(connection: Connection) -> str:
    extra = {key: value for key, value in connection.extra_dejson.items() if key != _SCHEME}
    return f"?{urlencode(extra, quote_via=quote)}" if extra else ""
