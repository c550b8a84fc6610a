"""`SentenceEncoder`: a checkpoint's own vector for each text."""

from collections.abc import Sequence

import numpy as np

from textclf import recipe
from textclf.checkpoints.checkpoint import Pretrained
from textclf.checkpoints.encoder_table import encoders_for
from textclf.encoders.choice import fetch
from textclf.encoders.encoder import Encoder
from textclf.findings import Finding
from textclf.readers import Text, text_part


class SentenceEncoder:
    """`texts` choose the checkpoint by their language, unless one is named, and show whether int8 will do."""

    def __init__(
        self,
        texts: Sequence[Text],
        pretrained: str | None = None,
        *,
        prompt: str | None = None,
        max_length: int | None = None,
        allow_int8: bool = False,
    ) -> None:
        self.name = pretrained or "auto"
        if self.name == "auto":
            self.name = fetch(encoders_for(list(map(text_part, texts)))[:1])[0][0]
        checkpoint, settings = Pretrained.open(self.name, prompt), recipe.resolve("frozen", {"pretrained": self.name})
        positions = checkpoint.architecture["max_positions"] - checkpoint.architecture["position_offset"]
        settings = settings.model_copy(update={"max_length": min(max_length or settings.max_length, positions)})
        self._encoder = Encoder(checkpoint, settings, texts, allow_int8=allow_int8)

    def own_vectors(self) -> np.ndarray:
        """Those of the texts that it was made with."""
        return self._encoder.embed(np.arange(len(self._encoder.store))).astype(np.float32)

    def vectors(self, texts: Sequence[Text]) -> np.ndarray:
        return self._encoder.embed_other(texts)[0].astype(np.float32)

    def truncation_findings(self) -> list[Finding]:
        store = self._encoder.store
        return self._encoder.tokenizer.truncation_findings(store.truncated_rows, len(store))
