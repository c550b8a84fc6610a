"""A tiny ERNIE checkpoint with seeded weights, laid out as the transformers library saves one."""

import json

import numpy as np
from safetensors.numpy import save_file

WORDS = "tasty soup noodles spicy dinner goal match coach league score laptop battery screen software wifi"
VOCABULARY = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", "a", "##s", *WORDS.split(), *"好吃酸菜鱼比赛足球电脑软件"]
WIDTH, WIDE, HEADS, LAYERS = 32, 48, 4, 2
CONFIG = {
    **{"model_type": "ernie", "vocab_size": len(VOCABULARY), "hidden_size": WIDTH, "intermediate_size": WIDE},
    **{"num_attention_heads": HEADS, "num_hidden_layers": LAYERS, "max_position_embeddings": 256, "type_vocab_size": 4},
    **{"hidden_act": "relu", "layer_norm_eps": 0.01, "use_task_id": True, "task_type_vocab_size": 3, "pad_token_id": 0},
}
DENSE = {
    **{f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")},
    **{"attention.output.dense": (WIDTH, WIDTH), "intermediate.dense": (WIDE, WIDTH), "output.dense": (WIDTH, WIDE)},
}


def seeded_tensors():
    random, tensors = np.random.default_rng(0), {}
    for name, rows, scale in (
        ("word", len(VOCABULARY), 1),
        ("position", 256, 0.1),
        ("token_type", 4, 0.1),
        ("task_type", 3, 0.1),
    ):
        tensors[f"embeddings.{name}_embeddings.weight"] = random.normal(0, scale, (rows, WIDTH))
    norms = ["embeddings.LayerNorm"]
    for layer in (f"encoder.layer.{depth}" for depth in range(LAYERS)):
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
        for name, shape in DENSE.items():
            tensors |= {
                f"{layer}.{name}.weight": random.normal(0, 0.15, shape),
                f"{layer}.{name}.bias": random.normal(0, 0.1, shape[0]),
            }
    for name in norms:
        tensors |= {f"{name}.weight": random.normal(1, 0.1, WIDTH), f"{name}.bias": random.normal(0, 0.1, WIDTH)}
    return {name: array.astype("float32") for name, array in tensors.items()}


def write_checkpoint(folder, tensors=None, **config):
    (folder / "1_Pooling").mkdir(parents=True)
    stored = {f"ernie.{name}": array for name, array in (tensors or seeded_tensors()).items()}
    save_file({**stored, "cls.predictions.bias": np.zeros(len(VOCABULARY), "float32")}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({**CONFIG, **config}))
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    return folder


def numpy_states(ids, segments):
    """The checkpoint's hidden states for one unpadded sequence, in float64."""
    tensors = {name: array.astype("float64") for name, array in seeded_tensors().items()}

    def dense(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name):
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + CONFIG["layer_norm_eps"])
        return unit * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": np.arange(len(ids)), "token_type": segments, "task_type": 0}
    x = norm(sum(tensors[f"embeddings.{name}_embeddings.weight"][at] for name, at in rows.items()), "embeddings")
    for layer in (f"encoder.layer.{depth}" for depth in range(LAYERS)):
        q, k, v = (
            dense(x, f"{layer}.attention.self.{name}").reshape(len(ids), HEADS, -1)
            for name in ("query", "key", "value")
        )
        weights = np.exp(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(WIDTH / HEADS))
        attended = np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), v).reshape(x.shape)
        x = norm(x + dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        x = norm(
            x + dense(np.maximum(dense(x, f"{layer}.intermediate.dense"), 0), f"{layer}.output.dense"),
            f"{layer}.output",
        )
    return x


def write_modules(folder, pooling, after=(), dense=None):
    """Make the checkpoint a sentence encoder. `dense` is a kernel and a bias, for a module of that kind."""
    kinds = ["Transformer", "Pooling", *after]
    paths = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds) if number)]
    listed = [{"path": paths[at], "type": f"sentence_transformers.models.{kind}"} for at, kind in enumerate(kinds)]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    if dense:
        (module := folder / paths[kinds.index("Dense")]).mkdir()
        config = {"out_features": len(dense[1]), "activation_function": "torch.nn.modules.activation.Tanh"}
        (module / "config.json").write_text(json.dumps(config))
        save_file({"linear.weight": dense[0], "linear.bias": dense[1]}, module / "model.safetensors")
    return folder


def embedded(name, texts, **settings):
    """The vectors that the frozen encoder gives the texts, without TensorFlow."""
    from textclf import recipe
    from textclf.encoders.encoder import Encoder
    from textclf.training.planning.initialization import find_initialization

    start = find_initialization(recipe.resolve("ernie", {"pretrained": name, **settings}), texts)
    return Encoder(start.encoder, start.settings, texts).embed(np.arange(len(texts)))


def loaded(name, texts, **settings):
    """textclf's inputs for the texts, and the states and pooled features that its encoder gives them."""
    import keras

    from textclf import recipe
    from textclf.networks.build import new_network
    from textclf.training.planning.initialization import find_initialization
    from textclf.training.trainers.fine_tuning import load_checkpoint

    start = find_initialization(recipe.resolve("ernie", {"pretrained": name, **settings}), texts)
    tokenizer = start.tokenizer(texts)
    network = new_network(start.settings, start.architecture, tokenizer, 2, None)
    load_checkpoint(network, start.checkpoint)
    inputs = tokenizer.encode(texts).padded(np.arange(len(texts)))
    outputs = keras.Model(network.input, [network.get_layer("encoder").output, network.get_layer("logits").input])(
        inputs
    )
    return inputs, *(output.numpy() for output in outputs)
