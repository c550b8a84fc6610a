"""BERTopic on the vectors that it is given, in its own environment. JSON comes in, and each text's topic goes out."""

import json
import sys

import numpy as np
from bertopic import BERTopic
from sklearn.cluster import KMeans
from umap import UMAP


def topics(job: dict, **options: object) -> list[int]:
    # Its own UMAP, with a seed.
    umap = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
    model = BERTopic(language=None, umap_model=umap, **options)
    return list(map(int, model.fit_transform(job["texts"], np.array(job["vectors"], np.float32))[0]))


if __name__ == "__main__":
    job = json.load(sys.stdin)
    variants = {
        "not given the number": {},
        "nr_topics": {"nr_topics": job["count"] + 1},
        "k-means": {"hdbscan_model": KMeans(job["count"], n_init=4, random_state=0)},
    }
    print(json.dumps({name: topics(job, **options) for name, options in variants.items()}))
