from confluent_kafka import Producer


def test_an_order_is_retried_and_written_once(kafka, control):
    refusals = control("POST", "/faults", {"api": "Produce", "times": 2, "action": {"error": "NOT_ENOUGH_REPLICAS"}})
    lost_answer = control("POST", "/faults", {"api": "Produce", "action": "disconnect_after_write"})

    producer, errors = Producer(kafka | {"enable.idempotence": True}), []
    producer.produce("orders", key="id-1", value="2 coffees", on_delivery=lambda error, _: errors.append(error))
    producer.flush(30)

    assert errors == [None]
    assert [control("GET", f"/faults/{rule['id']}")["hits"] for rule in (refusals, lost_answer)] == [2, 1]
    assert len(control("GET", "/requests?api=Produce")["requests"]) == 4
    assert [record["value"] for record in control("GET", "/topics/orders/records")["records"]] == ["2 coffees"]
