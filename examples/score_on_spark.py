"""Labels a Parquet table of any size: `spark-submit score_on_spark.py MODEL TABLE OUT`.

Every executor needs textclf-slim, pyarrow, and the model folder at the same path.
"""

import argparse
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

import textclf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "table", "out"):
        parser.add_argument(name)
    parser.add_argument("--text-column", default="text")
    arguments = parser.parse_args()

    def label_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # Spark already runs a task on each core.
        predictor = textclf.Predictor(arguments.model, threads=1)
        for batch in batches:
            texts = batch[arguments.text_column].to_pylist()
            found = iter(predictor.classify([text for text in texts if text is not None]))
            # A row without a text stays. Its label is null, as is one that the model withholds.
            answers = [{"label": None, "score": None} if text is None else next(found) for text in texts]
            names = [None if answer["label"] is None else str(answer["label"]) for answer in answers]
            labels = pa.array(names, pa.string())
            scores = pa.array([answer["score"] for answer in answers], pa.float64())
            yield batch.append_column("predicted_label", labels).append_column("predicted_score", scores)

    table = SparkSession.builder.appName("textclf").getOrCreate().read.parquet(arguments.table)
    added = [StructField("predicted_label", StringType()), StructField("predicted_score", DoubleType())]
    table.mapInArrow(label_partition, StructType([*table.schema, *added])).write.parquet(arguments.out)


if __name__ == "__main__":
    main()
