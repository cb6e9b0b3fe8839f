"""`from_json`, `from_csv` and `to_json` beside Spark's, on the same topic."""

import json

from conftest import Topic, drain_in_spark, select

JSON_SCHEMA = (
    "i INT, b BIGINT, y TINYINT, s STRING, f FLOAT, d DOUBLE, m DECIMAL(7,2), o BOOLEAN, day DATE, t TIMESTAMP, "
    "z TIMESTAMP_NTZ, x BINARY, l ARRAY<INT>, ls ARRAY<STRUCT<a: INT, c: STRING>>, n STRUCT<a: INT, c: STRING>, "
    "k MAP<STRING, INT>, _corrupt_record STRING"
)
CSV_SCHEMA = "i INT, s STRING, d DOUBLE, m DECIMAL(7,2), o BOOLEAN, day DATE, t TIMESTAMP, _corrupt_record STRING"

NUMBERS = "0 -0 7 -129 2147483648 9223372036854775808 1.5 -0.005 12.345 99999.995 1e3 1E-7 123456789.125 1e400".split()
TIMES = [
    *"2026 2026-08 2026-8-8 2026-08-08 2026-02-30 20260808 08/08/2026 2026-08-08T 2026-08-08Tjunk 2026-08-08x".split(),
    *"2026-08-08T12 2026-08-08T12:30 2026-08-08T1:2:3 2026-08-08T24:00:00 2026-08-08T12:00:60".split(),
    *(
        f"2026-08-08T12:00:00{end}"
        for end in ["", "Z", ".5", ".123456789Z", "+02:00", "-0330", "+02", " UTC", "+25:00"]
    ),
    *["2026-08-08 12:00:00 Europe/Paris", " 2026-08-08 ", "1969-12-31T23:59:59.999Z", "1786190400"],
]
JSON_VALUES = [
    *NUMBERS,
    *map(json.dumps, [*TIMES, "", "7", "1,234.5", "NaN", "-Infinity", "true", "AAEC", "é😀\n\t/\u001f"]),
    *"null true NaN -Infinity [] {} [1,null] [[1]]".split(),
    *['[1,"x",3]', '[{"a":1},null]', '[{"a":"x","c":"kept"},{"a":2}]', '[{"a":1},7]', '{"a":1,"c":"x"}'],
    *['{"a":"x","c":"kept"}', '{"c":"x","a":1}', '{"a" : { "b" : [ 1 , "two" ] } }', "{'a':1}", '"\\ud800"'],
]
JSON_RECORDS = [
    *(
        f'{{"i":1,"{name}":{value},"b":2}}'
        for name in "y s f d m o day t z x l ls n k".split()
        for value in JSON_VALUES
    ),
    *(f'{{"{name}":{value}}}' for name in "ib" for value in JSON_VALUES),
    *[None, "", " ", "null", "junk", "7", '"text"', "[]", '[{"i":1}]', "{}", "{", '{"i":1', '{"i":1,"s":"cut'],
    *['{"i":1}{"i":2}', '{"i":1} junk', "{'i':1,'s':'x'}", "{i:1}", '{"I":1}', '{"i":1,"i":2}', '{"i":1,}', '{"i":01}'],
    *['{"i":+1}', '{"d":.5}', '{"d":1.}', '{"i":1 "b":2}', '{"s":"a\tb"}', '{"s":"\\q"}', '{"i":1}\r\n', '{"i":tru}'],
    *['{"other":{"deep":[1,{"x":"}"}]},"i":1}', '{"i":1 /* no */}', '{"\\u0069":1}', b'{"i":1,"s":"a\xffb"}'],
    '\ufeff{"i":1}',
]
CSV_VALUES = [
    *NUMBERS,
    *TIMES,
    *["", " ", " 7", "7 ", "+7", "007", "1d", "NaN", "Inf", "-Inf", "inf", "Infinity", "TRUE", "false", "yes", "null"],
    *['""', '"7"', '"a,b"', '"1,234.5"', '"a\\"b"', '"a""b"', 'a"b', '"a"b', '"a" ', ' "a"', "a\\b", '"a\\\\b"', "é😀"],
]
GOOD = ["1", "a", "1.5", "1.5", "true", "2026-08-08", "2026-08-08T12:00:00Z"]
CSV_RECORDS = [
    *(",".join([*GOOD[:place], value, *GOOD[place + 1 :]]) for place in range(len(GOOD)) for value in CSV_VALUES),
    *[None, "", " ", ",", ",,,,,,", "1", "1,a", '1,"open', "#1,a", b"1,a\xffb,,,,,"],
    *(",".join(GOOD) + end for end in [",", ",extra", "\r", "\n", "\r\n"]),
    "\ufeff" + ",".join(GOOD),
]


def differences(kafka, spark, folder, function, schema, records):
    """Each record on which the two disagree, with Spark's result and ours."""
    topic = Topic(kafka, folder.name)
    topic.send(records)
    sql = f"SELECT offset, to_json({function}(CAST(value AS STRING), '{schema}')) AS parsed FROM kafka"
    topic.stream(spark)
    drain_in_spark(spark.sql(sql).writeStream.format("memory").queryName(topic.name), folder / "spark")
    theirs = dict(spark.table(topic.name).collect())
    topic.drain("--sql", sql, "--sink", f"parquet:{folder}/out", "--checkpoint", folder / "ottla")
    ours = {row["offset"]: row["parsed"] for row in select("--table", f"t={folder}/out", "SELECT * FROM t")}
    assert len(ours) == len(theirs) == len(records)

    def read(text):
        # Numbers are compared as they are written.
        parsed = text and json.loads(text, parse_float=str, parse_int=str)
        return parsed and parsed | {"_corrupt_record": "_corrupt_record" in parsed}

    pairs = {record: (read(theirs[offset]), read(ours[offset])) for offset, record in enumerate(records)}
    return {record: pair for record, pair in pairs.items() if pair[0] != pair[1]}


def test_json_differs_only_as_documented(kafka, spark, tmp_path):
    found = differences(kafka, spark, tmp_path, "from_json", JSON_SCHEMA, JSON_RECORDS)
    ours = {
        # A number keeps its digits in a string column.
        **{("s", digits): {"s": digits} for digits in ["1e3", "1E-7", "123456789.125", "1e400"]},
        # The same FLOAT, in the fewest digits, as Java writes it from 19 on.
        ("f", "2147483648"): {"f": "2.1474836E9"},
        ("f", "123456789.125"): {"f": "1.2345679E8"},
        # Spark takes these for days since 1970, and loses the whole record to the base64.
        **{("day", f'"{digits}"'): {"_corrupt_record": True} for digits in ["7", "20260808", "1786190400"]},
        ("x", '"7"'): {"_corrupt_record": True},
    }
    whole = {"i": "1", "b": "2", "_corrupt_record": False}
    expected = {f'{{"i":1,"{name}":{value},"b":2}}': whole | fields for (name, value), fields in ours.items()}
    expected['\ufeff{"i":1}'] = {"i": "1", "_corrupt_record": False}
    assert {record: mine for record, (_, mine) in found.items()} == expected


def test_csv_differs_only_as_documented(kafka, spark, tmp_path):
    found = differences(kafka, spark, tmp_path, "from_csv", CSV_SCHEMA, CSV_RECORDS)
    ours = {record.split(",1.5")[0]: (mine["i"], mine["s"]) for record, (_, mine) in found.items()}
    assert ours == {'1,"a""b"': ("1", 'a"b'), "\ufeff1,a": ("1", "a")}
