import os

# As in a trainer; and parallel tests would otherwise fight over the cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from functools import cache

import psycopg
import pytest
import sqlalchemy
from hypothesis import settings

from bpserve.models.export import bundle
from tests.support import QUICK, Local, Server, customers, fit, unique_name

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that leave it in good order."""
    started = Server(tmp_path_factory.mktemp("server"), workers=2).start()
    yield started
    started.kill()
    assert not started.faults()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """The same routes through Flask's test client, for the tests that need no real server."""
    opened = Local(tmp_path_factory.mktemp("service"))
    yield opened
    opened.service.close()


@cache
def _churn_bundle(**options):
    return bundle.dumps(fit(customers(), **QUICK, **options))


def _stored(request, name, packed):
    """In whichever of the two the test uses."""
    for fixture in {"server", "service"} & {*request.fixturenames}:
        caller = request.getfixturevalue(fixture)
        if not caller.get(f"/models/{name}").ok:
            assert caller.post(f"/models/{name}/import", data=packed).ok
    return name


@pytest.fixture
def churn(request):
    return _stored(request, "churn", _churn_bundle())


@pytest.fixture
def churn_with_rules(request):
    return _stored(request, "churn-with-rules", _churn_bundle(rules=True))


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test(request):
    shared = [
        request.getfixturevalue(name) for name in {"server", "store"} & {*request.fixturenames}
    ]
    yield
    for one in shared:
        for status in ("queued", "running"):
            for job in one.get(f"/jobs?status={status}").json()["jobs"]:
                one.request("DELETE", f"/jobs/{job['id']}")


@pytest.fixture
def start(tmp_path_factory):
    """Starts servers that the test may harm."""
    servers = []

    def start_server(wait=True, folder=None, **settings):
        servers.append(Server(folder or tmp_path_factory.mktemp("server"), **settings))
        return servers[-1].start(wait)

    yield start_server
    for started in servers:
        started.kill()


def _postgres():
    admin = os.environ.get("TEST_POSTGRES_URL")
    if not admin:
        pytest.skip("no PostgreSQL: set TEST_POSTGRES_URL to a role that may create databases")
    name = unique_name()
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield sqlalchemy.make_url(admin).set(database=name).render_as_string(False)
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _either_database(request):
    if request.param == "sqlite":
        yield None
    else:
        yield from _postgres()


postgres_url = pytest.fixture(_postgres, name="postgres_url")
database_url = pytest.fixture(_either_database, params=["sqlite", "postgres"], name="database_url")


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def store(request, tmp_path_factory):
    """A shared server on each database."""
    for url in _either_database(request):
        started = Server(tmp_path_factory.mktemp("store"), workers=2, database_url=url).start()
        yield started
        started.kill()
        assert not started.faults()


@pytest.fixture
def open_local(tmp_path_factory):
    opened = []

    def open_app(folder=None, **settings):
        opened.append(Local(folder or tmp_path_factory.mktemp("local"), **settings))
        return opened[-1]

    yield open_app
    for one in opened:
        one.service.close()


@pytest.fixture
def local(open_local):
    return open_local()


@pytest.fixture
def local_store(database_url, open_local):
    """The same on each database."""
    return open_local(database_url=database_url)
