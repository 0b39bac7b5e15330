"""Roles, passwords and TLS."""

import base64
import hmac
import re
import ssl
import subprocess
import sys
import traceback
from contextlib import closing, contextmanager
from hashlib import sha256
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
import trustme

from psirag_ops.errors import InputError, PsiragError, UnavailableError
from psirag_ops.store.scope import OPERATOR
from psirag_ops.store.server import ServerPublisher, ServerStore
from tests.store.sample import Sample, assert_shows, chunks
from tests.store.server.relays import PASSWORD, Relay, as_user, http_relay

pytestmark = pytest.mark.services

SAMPLE = Sample(chunks(range(8)))


def read(postgres, opensearch, name, sample=SAMPLE):
    with closing(ServerStore(postgres, opensearch, name)) as store, store.view(OPERATOR) as view:
        assert_shows(view, sample, OPERATOR)
        assert store.status().live == view.manifest.version


@contextmanager
def refused(kind, saying):
    with pytest.raises(kind, match=saying) as caught:
        yield
    shown = traceback.format_exception(caught.value, limit=0)
    assert "hunter" not in "".join(shown)


def test_a_role_that_may_only_select_reads_now_and_after_a_new_encoder(
    servers, corpus_name, publisher, database, role
):
    SAMPLE.publish(publisher, 1)
    urls = as_user(servers.postgres, role), servers.opensearch
    with refused(PsiragError, "permission denied.*grants"):
        read(*urls, corpus_name)
    database.execute(f'GRANT USAGE ON SCHEMA "psirag_{corpus_name}" TO {role}')
    database.execute(f'GRANT SELECT ON ALL TABLES IN SCHEMA "psirag_{corpus_name}" TO {role}')
    read(*urls, corpus_name)
    read(*urls, corpus_name, Sample(chunks(range(8)), dimensions=24).publish(publisher, 2))


def test_a_publisher_needs_only_a_schema_of_its_own(servers, corpus_name, database, role):
    urls = as_user(servers.postgres, role), servers.opensearch
    database.execute("CREATE EXTENSION IF NOT EXISTS vector")
    with refused(PsiragError, "permission denied"), ServerPublisher(*urls, corpus_name):
        pass
    database.execute(f'CREATE SCHEMA "psirag_{corpus_name}" AUTHORIZATION {role}')
    with ServerPublisher(*urls, corpus_name) as publisher:
        SAMPLE.publish(publisher, 1)
    read(*urls, corpus_name)


def test_a_new_database_gets_pgvector_if_the_role_may_add_it(servers, database, role):
    database.execute(f"CREATE DATABASE {role} OWNER {role}")
    url = urlsplit(servers.postgres)._replace(path=role).geturl()
    try:
        with closing(ServerStore(url, servers.opensearch, "first")) as early:
            with refused(PsiragError, "psirag index"):
                early.status()
            with (
                refused(PsiragError, "CREATE EXTENSION"),
                ServerPublisher(as_user(url, role), servers.opensearch, "first"),
            ):
                pass
            with ServerPublisher(url, servers.opensearch, "first") as publisher:
                SAMPLE.publish(publisher, 1)
                with early.view(OPERATOR) as view:
                    assert_shows(view, SAMPLE, OPERATOR)
                with refused(PsiragError, "--name, one of: first"):
                    read(url, servers.opensearch, "frist")
                publisher.drop()
    finally:
        database.execute(f"DROP DATABASE {role} WITH (FORCE)")


def test_a_wrong_postgres_password(servers, corpus_name, role):
    with refused(UnavailableError, "password authentication failed"):
        read(as_user(servers.postgres, role, "hunter2"), servers.opensearch, corpus_name)


def test_opensearch_is_sent_its_password(servers, corpus_name):
    def guarded(request, body, forward):
        expected = f"Basic {base64.b64encode(f'admin:{PASSWORD}'.encode()).decode()}"
        return forward(body) if request.headers["Authorization"] == expected else (401, b"Unauthorized")

    with http_relay(servers.opensearch, guarded) as url:
        with ServerPublisher(servers.postgres, as_user(url, "admin"), corpus_name) as publisher:
            SAMPLE.publish(publisher, 1)
        read(servers.postgres, as_user(url, "admin"), corpus_name)
        with refused(PsiragError, "401.*password"):
            read(servers.postgres, as_user(url, "admin", "hunter2"), corpus_name)
    with refused(UnavailableError, "OpenSearch at http://127.0.0.1"):
        read(servers.postgres, as_user(url, "admin"), corpus_name)


@pytest.mark.parametrize("password", ["hunter@hunter", "hunter/hunter", "1/hunter?hunter", "hunter/x#hunter"])
def test_a_password_that_is_not_encoded_is_not_repeated(servers, password):
    postgres = as_user(servers.postgres, "user", "PASSWORD").replace("PASSWORD", password)
    with refused(InputError, "percent-encode"):
        ServerStore(postgres, servers.opensearch, "default")
    if "/" in password:
        opensearch = as_user(servers.opensearch, "user", "PASSWORD").replace("PASSWORD", password)
        with refused(InputError, "percent-encode"):
            ServerStore(servers.postgres, opensearch, "default")


@pytest.mark.parametrize(
    "url", ["", "user:hunter@host:5432", "ftp://user:hunter@host", "https://u:hunter@h?x=1"]
)
def test_something_that_is_not_a_url(servers, url):
    for urls in ((url, servers.opensearch), (servers.postgres, url)):
        with refused(InputError, "cannot read the .* URL"):
            ServerStore(*urls, "default")


def test_tls_is_verified(servers, corpus_name, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_OPTIONAL
    authority.cert_pem.write_to_path(ours := tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(theirs := tmp_path / "theirs.pem")
    with (
        closing(Relay(servers.postgres, context)) as first,
        closing(Relay(servers.opensearch, context)) as second,
    ):
        postgres = f"{first.url}?sslmode=verify-full&sslrootcert="
        opensearch = as_user(second.url.replace("http:", "https:"), "admin")
        urls = f"{postgres}{ours}", f"{opensearch}?ca_certs={ours}"
        with ServerPublisher(*urls, corpus_name) as publisher:
            SAMPLE.publish(publisher, 1)
        read(*urls, corpus_name)
        with refused(UnavailableError, "certificate verify failed"):
            read(f"{postgres}{theirs}", urls[1], corpus_name)
        with refused(UnavailableError, "certificate verify failed.*ca_certs"):
            read(urls[0], opensearch, corpus_name)

        context.verify_mode = ssl.CERT_REQUIRED
        client = authority.issue_cert("reader")
        client.cert_chain_pems[0].write_to_path(certificate := tmp_path / "reader.pem")
        client.private_key_pem.write_to_path(key := tmp_path / "reader.key")
        read(servers.postgres, f"{urls[1]}&client_cert={certificate}&client_key={key}", corpus_name)
        with refused(UnavailableError, "OpenSearch"):
            read(servers.postgres, urls[1], corpus_name)


def test_requests_go_to_whichever_host_is_up(servers, corpus_name, publisher):
    SAMPLE.publish(publisher, 1)
    with closing(Relay(servers.opensearch)) as first, closing(Relay(servers.opensearch)) as second:
        both = f"{first.url},{urlsplit(second.url).netloc}"
        for states in (("up", "up"), ("down", "up"), ("up", "down")):
            first.state, second.state = states
            read(servers.postgres, both, corpus_name)
        first.state = "down"
        with refused(UnavailableError, "OpenSearch"):
            read(servers.postgres, both, corpus_name)


def test_a_path_prefix_goes_before_every_request(servers, corpus_name):
    def prefixed(request, body, forward):
        if not request.path.startswith("/search/"):
            return 403, b"Forbidden"
        request.path = request.path.removeprefix("/search")
        return forward(body)

    with http_relay(servers.opensearch, prefixed) as url:
        with ServerPublisher(servers.postgres, f"{url}/search/", corpus_name) as publisher:
            SAMPLE.publish(publisher, 1)
        read(servers.postgres, f"{url}/search", corpus_name)


def test_aws_signs_every_request(servers, corpus_name, monkeypatch):
    for name, value in {
        "ACCESS_KEY_ID": "AKID",
        "SECRET_ACCESS_KEY": "hunter",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    def guarded(request, body, forward):
        """Signature Version 4, checked as its specification says."""
        found = re.fullmatch(
            r".*=AKID/(.+), SignedHeaders=(.+), Signature=(.+)", request.headers["Authorization"]
        )
        scope, names, signature = found.groups()
        path, _, query = request.path.partition("?")
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(parse_qsl(query)))
        headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
        canonical = "\n".join([request.command, quote(path), query, headers, names, sha256(body).hexdigest()])
        text = [
            "AWS4-HMAC-SHA256",
            request.headers["X-Amz-Date"],
            scope,
            sha256(canonical.encode()).hexdigest(),
        ]
        key = b"AWS4hunter"
        for part in (*scope.split("/"), "\n".join(text)):
            key = hmac.digest(key, part.encode(), "sha256")
        return forward(body) if key.hex() == signature and "/eu-west-1/es/" in scope else (403, b"Forbidden")

    with http_relay(servers.opensearch, guarded) as url:
        with ServerPublisher(servers.postgres, f"{url}?aws_region=eu-west-1", corpus_name) as publisher:
            SAMPLE.publish(publisher, 1)
        read(servers.postgres, f"{url}?aws_region=eu-west-1", corpus_name)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
        with refused(PsiragError, "403"):
            read(servers.postgres, f"{url}?aws_region=eu-west-1", corpus_name)


def test_a_reader_cannot_write_even_with_the_publishers_role(publisher, store):
    with pytest.raises(PsiragError, match="read-only"):
        store._pool.fetch("DELETE FROM corpus")


def test_reading_loads_nothing_heavy(servers, corpus_name, publisher):
    SAMPLE.publish(publisher, 1)
    program = """
import sys
from psirag_ops.store.scope import Scope
from psirag_ops.store.server import ServerStore
with ServerStore(*sys.argv[1:]).view(Scope()) as view:
    assert view.nodes(view.branches(None).refs)
print(*sys.modules)
"""
    loaded = subprocess.check_output(
        [sys.executable, "-c", program, *servers, corpus_name], text=True
    ).split()
    heavy = {"pandas", "scipy", "torch", "pyspark", "opensearchpy", "psirag_ops.pipeline", "psirag_ops.work"}
    assert not heavy & set(loaded)
