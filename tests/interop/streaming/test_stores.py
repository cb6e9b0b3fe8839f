"""A real REST catalog and a real S3 server, on loopback."""

import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.dataset
import pyarrow.fs
import pytest
from conftest import BUILT, Topic, select, server
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable
from real_kafka import QUICK_JVM, free_ports, jars
from real_spark import ICEBERG

IDS = "SELECT CAST(CAST(value AS STRING) AS INT) AS id, partition FROM kafka"
KEY, SECRET = "tester", "not-a-real-secret"


@pytest.fixture(scope="module")
def rest(tmp_path_factory):
    artifacts = [f"org.apache.iceberg:iceberg-core:{ICEBERG}{kind}" for kind in ("", ":tests")]
    artifacts += [f"org.apache.hadoop:hadoop-client-{part}:3.4.1" for part in ("api", "runtime")]
    artifacts += ["org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.15", "org.xerial:sqlite-jdbc:3.50.3.0"]
    folder, [port] = tmp_path_factory.mktemp("rest"), free_ports(1)
    java = ["java", *QUICK_JVM, "-cp", jars(f"iceberg-rest-{ICEBERG}", artifacts) / "*"]
    with server([*java, Path(__file__).with_name("RestCatalog.java"), str(port), folder], port, folder / "log"):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Iceberg's settings for a server with the bucket `lake`."""
    weed, folder = shutil.which("weed"), tmp_path_factory.mktemp("s3")
    assert weed, "SeaweedFS's `weed` is not on the PATH"
    user = {
        "name": KEY,
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    parts = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    command = [weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3.config=users.json"]
    command += ["-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3.port.iceberg=0", "-volume.max=20"]
    with server([*command, *(f"-{part}={port}" for part, port in ports.items())], ports["s3.port"], folder / "log"):
        settings = {
            "s3.endpoint": f"http://127.0.0.1:{ports['s3.port']}",
            "s3.region": "us-east-1",
            "s3.access-key-id": KEY,
            "s3.secret-access-key": SECRET,
        }
        file_system(settings).create_dir("lake")
        yield settings


def file_system(s3):
    endpoint = s3["s3.endpoint"]
    return pyarrow.fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=s3["s3.region"],
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )


def flags(flag, settings):
    return [word for name, value in settings.items() for word in (flag, f"{name}={value}")]


def race(kafka, folder, catalog):
    """Two jobs commit to one table at once, often enough for upkeep. Gives the ids that it must then hold."""
    topics = [Topic(kafka, f"{folder.name}-{side}") for side in range(2)]
    for side, topic in enumerate(topics):
        topic.send(str(id) for id in range(side, 80, 2))
    job = [
        "--sql",
        IDS,
        "--sink",
        "iceberg:db.ids",
        "--partition-by",
        "bucket(2, id)",
        "--option",
        "maxOffsetsPerTrigger=2",
        "--sink-option",
        "table.history.expire.min-snapshots-to-keep=5",
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda topic: topic.drain(*job, *catalog, "--checkpoint", folder / topic.name), topics))
    upkeep = [
        BUILT / "ottla-stream",
        "maintain",
        *catalog,
        "db.ids",
        "--grace-period",
        "0s",
        "--orphan-age",
        "0s",
        "--json",
    ]
    assert json.loads(subprocess.run(upkeep, check=True, stdout=subprocess.PIPE).stdout)["filesWritten"] == 2
    assert select(*catalog, "SELECT count(*) AS n FROM db.ids") == [{"n": 80}]
    return list(range(80))


def ids_in(table):
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_a_rest_catalog(kafka, rest, tmp_path):
    assert race(kafka, tmp_path, ["--catalog", rest]) == ids_in(RestCatalog("rest", uri=rest).load_table("db.ids"))


def test_a_folder_catalog_on_s3(kafka, s3, tmp_path):
    expected = race(kafka, tmp_path, ["--warehouse", "s3://lake/warehouse", *flags("--catalog-option", s3)])
    folder = "lake/warehouse/db/ids/metadata"
    version = file_system(s3).open_input_stream(f"{folder}/version-hint.text").read().decode()
    assert ids_in(StaticTable.from_metadata(f"s3://{folder}/v{version}.metadata.json", s3)) == expected


def test_a_rest_catalogs_table_with_its_data_on_s3_by_the_environment(kafka, rest, s3, tmp_path):
    names = ["AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    topic, environment = Topic(kafka, "large"), os.environ | dict(zip(names, s3.values(), strict=True))
    # Over 10 MB, which goes up in parts.
    topic.send(os.urandom(500_000) for _ in range(30))
    job = ["--sink", "iceberg:a.b.large", "--catalog", rest, "--sink-option", "table.write.data.path=s3://lake/data"]
    topic.drain(*job, "--checkpoint", tmp_path, env=environment)
    values = RestCatalog("rest", uri=rest, **s3).load_table("a.b.large").scan().to_arrow()["value"].to_pylist()
    assert list(map(len, values)) == [500_000] * 30
    assert len(file_system(s3).get_file_info(pyarrow.fs.FileSelector("lake/data"))) == 1


def test_parquet_on_s3_survives_kills_and_a_wrong_key_is_not_shown(kafka, s3, tmp_path):
    topic = Topic(kafka, "to-s3")
    topic.send(map(str, range(300)))
    job = [
        "--sql",
        IDS,
        "--sink",
        "parquet:s3://lake/files",
        "--checkpoint",
        tmp_path,
        "--option",
        "maxOffsetsPerTrigger=10",
    ]
    job += ["--option", "startingOffsets=earliest"]
    wrong = flags("--sink-option", s3 | {"s3.secret-access-key": "wrong-secret"})
    refused = subprocess.run(topic.command(*job, *wrong, "-v"), capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1 and "s3://lake/files" in refused.stderr and "wrong-secret" not in refused.stderr
    job += flags("--sink-option", s3)
    for pause in range(0, 80, 10):
        with subprocess.Popen(topic.command(*job), stderr=subprocess.PIPE, text=True) as running:
            ready = running.stderr.readline()
            time.sleep(pause / 1000)
            running.kill()
        assert ready.startswith("ready")
    topic.drain(*job)
    ids = pyarrow.dataset.dataset("lake/files", filesystem=file_system(s3)).to_table()["id"].to_pylist()
    assert sorted(ids) == list(range(300))
