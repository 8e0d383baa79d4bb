"""Redis as it is deployed: behind TLS, as a Cluster, and as Sentinel."""

import subprocess

import pytest
import redis as redis_client
from kombu.exceptions import OperationalError
from redis.exceptions import RedisError

from effectd.execution.pools.broker import celery_app
from effectd.settings import Settings
from tests.support.processes import Redis, Sentinel, free_port, refusal


@pytest.fixture(scope="module")
def secure(needs_redis, tmp_path_factory):
    """A Redis whose certificate is for 127.0.0.1, and signed by nobody else."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate -subj /CN=test"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    files = ["--tls-cert-file", folder / "certificate", "--tls-key-file", folder / "key"]
    with Redis(folder, options=["--tls-port", port, "--tls-auth-clients", "no", *files]):
        yield {"port": port, "trusted": f"ssl_ca_certs={folder / 'certificate'}"}


@pytest.mark.parametrize(
    ("url", "is_accepted"),
    [
        ("rediss://127.0.0.1:{port}/0", False),
        ("rediss://127.0.0.1:{port}/0?{trusted}", True),
        ("rediss://127.0.0.1:{port}/0?{trusted}&ssl_cert_reqs=CERT_REQUIRED", True),
        ("rediss://localhost:{port}/0?{trusted}", False),
        ("rediss://127.0.0.1:{port}/0?ssl_cert_reqs=CERT_NONE", True),
    ],
)
def test_both_libraries_check_a_certificate_unless_told_not_to(secure, url, is_accepted):
    settings = Settings(broker_url=url.format(**secure))

    def by_celery():
        with celery_app(settings).connection_for_write() as connection:
            return connection.ensure_connection(max_retries=0).connected

    for connects in by_celery, redis_client.from_url(settings.broker_url).ping:
        if is_accepted:
            assert connects()
        else:
            with pytest.raises((OperationalError, RedisError), match="CERTIFICATE_VERIFY_FAILED"):
                connects()


def test_cluster_and_sentinel_are_refused_at_the_start(needs_redis, tmp_path):
    options = ["--cluster-enabled", "yes", "--cluster-port", free_port()]
    with Redis(tmp_path, options=options) as cluster, Sentinel(tmp_path) as sentinel:
        for (code, message), phrase in [
            (refusal(tmp_path, redis_url=cluster.url), "EFFECTD_REDIS_URL runs in cluster mode"),
            (refusal(tmp_path, "worker", broker_url=sentinel.url), "EFFECTD_BROKER_URL runs in sentinel mode"),
            (refusal(tmp_path, broker_url=sentinel.url.replace("redis", "sentinel")), "give a redis://"),
        ]:
            assert code == 2 and phrase in message and "needs one Redis server" in message
