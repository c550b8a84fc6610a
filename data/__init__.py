"""The bundled sample of model-labelled support messages."""
