"""Real Spark with Kafka and Iceberg. It needs pyspark and Java 17."""

import os
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession
from real_kafka import QUICK_JVM, jars

ICEBERG = "1.12.0"
# Spark has the rest of what these bring.
ADDED = ("spark-sql-kafka", "spark-token-provider-kafka", "kafka-clients", "commons-pool2", "iceberg-spark-runtime")


def session(warehouse: Path, quick: bool = True) -> SparkSession:
    """Its catalog `local` is the folder `warehouse`."""
    artifacts = [
        f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}",
        f"org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:{ICEBERG}",
    ]
    folder = jars(f"spark-{pyspark.__version__}-iceberg-{ICEBERG}", artifacts)
    settings = {
        "spark.driver.extraClassPath": ":".join(str(jar) for jar in folder.iterdir() if jar.name.startswith(ADDED)),
        "spark.driver.extraJavaOptions": " ".join(QUICK_JVM if quick else []),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.streaming.numRecentProgressUpdates": "10000",
        "spark.sql.warehouse.dir": str(warehouse / ".spark"),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.local": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.local.type": "hadoop",
        "spark.sql.catalog.local.cache-enabled": "false",
        "spark.sql.catalog.local.warehouse": str(warehouse),
    }
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.Builder().master("local[*]")
    for name, value in settings.items():
        builder.config(name, value)
    return builder.getOrCreate()
