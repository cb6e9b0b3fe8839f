import pytest
from confluent_kafka import Consumer


@pytest.mark.parametrize("order", ["tea", "coffee"])
def test_each_test_sees_only_its_own_records_and_offsets(kafka, control, order):
    control("POST", "/topics/orders/records", {"records": [{"value": order}]})

    consumer = Consumer(kafka | {"group.id": "billing", "auto.offset.reset": "earliest"})
    consumer.subscribe(["orders"])
    message = consumer.poll(30)
    consumer.close()

    assert (message.offset(), message.value()) == (0, order.encode())
    assert control("GET", "/groups/billing")["offsets"] == [{"topic": "orders", "partition": 0, "offset": 1}]
