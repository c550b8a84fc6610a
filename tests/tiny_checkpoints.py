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


MODERN_CONFIG = {
    **{key: CONFIG[key] for key in ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads")},
    **{"model_type": "modernbert", "num_hidden_layers": 3, "max_position_embeddings": 256, "local_attention": 4},
    **{"global_attn_every_n_layers": 2, "global_rope_theta": 50.0, "local_rope_theta": 7.0, "norm_eps": 0.01},
    **{"pad_token_id": 0, "bos_token_id": 1, "cls_token_id": 1, "eos_token_id": 2, "sep_token_id": 2},
}


def modern_tensors():
    random, shapes = np.random.default_rng(0), {"embeddings.norm": (WIDTH,), "final_norm": (WIDTH,)}
    for depth in range(MODERN_CONFIG["num_hidden_layers"]):
        block = {"attn.Wqkv": (3 * WIDTH, WIDTH), "attn.Wo": (WIDTH, WIDTH), "mlp_norm": (WIDTH,)}
        block |= {"mlp.Wi": (2 * WIDE, WIDTH), "mlp.Wo": (WIDTH, WIDE), **({"attn_norm": (WIDTH,)} if depth else {})}
        shapes |= {f"layers.{depth}.{name}": shape for name, shape in block.items()}
    tensors = {name: random.normal(len(shape) == 1, 0.15, shape) for name, shape in shapes.items()}
    tensors["embeddings.tok_embeddings"] = random.normal(0, 1, (len(VOCABULARY), WIDTH))
    return {name: array.astype("float32") for name, array in tensors.items()}


def write_modern_checkpoint(folder, **config):
    write_checkpoint(folder)
    save_file({f"model.{name}.weight": array for name, array in modern_tensors().items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(MODERN_CONFIG | config))
    return folder


def write_graph_checkpoint(folder, output="last_hidden_state", apart=False):
    """A model of an unknown family, as an old ONNX graph: `tanh(table[ids] @ matrix)` for each real token."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    write_checkpoint(folder, model_type="unheard-of")
    (folder / "model.safetensors").unlink()
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["vectors"]),
        helper.make_node("MatMul", ["vectors", "onnx::MatMul_7"], ["logits"]),
        helper.make_node("Tanh", ["logits"], ["states"]),
        helper.make_node("Cast", ["attention_mask"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Unsqueeze", ["real"], ["column"], axes=[2]),
        helper.make_node("Mul", ["states", "column"], [output]),
    ]
    names, weights = ("input_ids", "attention_mask"), zip(graph_weights(), ("table", "onnx::MatMul_7"), strict=True)
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]) for name in names]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", "length", WIDTH])]
    graph = helper.make_graph(nodes, "tiny", inputs, outputs, [numpy_helper.from_array(*item) for item in weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    (folder / "onnx").mkdir()
    onnx.save_model(model, folder / "onnx/model.onnx", save_as_external_data=apart, location="model.onnx_data")
    return folder


def graph_weights():
    tensors = seeded_tensors()
    return tensors["embeddings.word_embeddings.weight"], tensors["encoder.layer.0.attention.self.key.weight"]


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
