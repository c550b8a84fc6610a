"""The function that the example gives to Spark, on Arrow batches. Spark itself is not installed."""

import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pyarrow as pa

from model_kinds import KINDS, TRAFFIC, fitted


def test_a_row_without_an_answer_gets_a_null_label(tmp_path, monkeypatch):
    fitted("ngram").calibrate(*KINDS["ngram"].rows(*TRAFFIC), min_precision=0.9).save(tmp_path)
    spark = MagicMock()
    for module in ("pyspark", "pyspark.sql", "pyspark.sql.types"):
        monkeypatch.setitem(sys.modules, module, spark)
    monkeypatch.setattr(sys, "argv", ["score_on_spark.py", str(tmp_path), "table", "out"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/score_on_spark.py"), run_name="__main__")
    label_partition = spark.SparkSession.builder.appName().getOrCreate().read.parquet().mapInArrow.call_args.args[0]
    (batch,) = label_partition([pa.record_batch({"text": ["tasty soup", None, "granite violin"]})])
    assert batch["predicted_label"].to_pylist() == ["food", None, None]
    assert batch["predicted_score"].is_null().to_pylist() == [False, True, False]
