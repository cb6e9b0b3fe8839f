import json
import os
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest


@pytest.fixture
def control():
    def call(method, path, body=None):
        connection = HTTPConnection(urlsplit(os.environ["OTTLA_CONTROL"]).netloc)
        connection.request(method, path, json.dumps(body or {}), {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            answer = json.load(response)
        connection.close()
        assert response.status == 200, answer["error"]
        return answer

    return call


@pytest.fixture
def kafka(control):
    """A client's settings, for a broker that is as it was at the start."""
    control("POST", "/reset")
    return {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
