"""A `Model` as a manifest and its files, and back. docs/model-format.md is the specification."""

from dataclasses import asdict, fields
from typing import Any

from textclf.model.abstention import PrecisionCurve
from textclf.model.baseline import Baseline
from textclf.model.goals import Calibration, RuleGoals
from textclf.model.head import Head
from textclf.model.labels.kinds import KINDS
from textclf.model.member import Member, shared_weights
from textclf.model.model import Model, Probes, Seen
from textclf.model.parts import FileReader, FileWriter, from_record, require_known, to_record
from textclf.model.prototypes import Prototypes
from textclf.model.stages.activate import Activate
from textclf.model.stages.blend import Blend
from textclf.model.stages.kinds import STAGES
from textclf.model.storage.lock import FORMAT_NAME
from textclf.readers import Layout
from textclf.settings import Architecture, Settings
from textclf.support.path_aliases import with_paths
from textclf.text.ngrams import NgramHasher
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.text.windows import WindowPooling

FORMAT_VERSION = 3

Record = dict[str, Any]

_KEYS = "format format_version settings members heads data training seen probes files checksum"
_MEMBER_KEYS = "kind settings architecture pad_id tokenizer graph weights shared_weights prototypes summary"


def to_manifest(model: Model, files: FileWriter) -> Record:
    assert model.logit_columns is None, "The members have other targets' logits too."
    members = zip(model.members, shared_weights(model.members), strict=True)
    return {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "settings": model.settings.model_dump(),
        "members": [_member_record(member, borrowed, files) for member, borrowed in members],
        "heads": [_head_record(head, files) for head in model.heads],
        "data": model.data,
        "training": model.training,
        "seen": files.store_arrays("seen", vars(model.seen)),
        "probes": asdict(model.probes),
        "files": files.checksums,
    }


def from_manifest(manifest: Record, files: FileReader) -> Model:
    """Whatever it holds that could change an answer is either applied, or raises `UnknownPart`."""
    require_known(manifest, _KEYS.split(), "key")
    require_known(manifest["data"].get("layout", ()), Layout.__annotations__, "layout key")
    for layout in manifest["data"].get("layout", {}).get("targets", {}).values():
        require_known(layout, Layout.__annotations__, "layout key")
    heads = [_head(record, files) for record in manifest["heads"]]
    if not heads or (len(heads) > 1 and len({head.target for head in heads} - {None}) < len(heads)):
        raise ValueError("a model must have one head, or several with different targets")
    members: list[Member] = []
    members.extend(_member(record, members, files) for record in manifest["members"])
    probes = manifest["probes"]
    texts = [text if isinstance(text, str) else tuple(text) for text in probes["texts"]]
    return Model(
        settings=_settings(manifest["settings"]),
        members=members,
        heads=heads,
        data=manifest["data"],
        training=manifest["training"],
        seen=Seen(**files.arrays(manifest["seen"])),
        probes=Probes(**{**probes, "texts": texts}),
        checksum=manifest["checksum"],
    )


def _member_record(member: Member, borrowed: dict[str, tuple[int, str]], files: FileWriter) -> Record:
    return {
        "kind": "network" if member.is_network else "linear",
        "settings": member.settings.model_dump(),
        "architecture": member.architecture,
        "pad_id": getattr(member.tokenizer, "pad_id", None),
        "tokenizer": files.store("tokenizer", "json", member.tokenizer.definition.encode()),
        "graph": member.graph and files.store("graph", "onnx", member.graph),
        "weights": files.store_arrays("weights", {k: v for k, v in member.weights.items() if k not in borrowed}),
        "shared_weights": borrowed,
        "prototypes": member.prototypes and files.store_arrays("prototypes", member.prototypes.arrays()),
        "summary": member.summary and files.store_arrays("summary", member.summary),
    }


def _member(record: Record, earlier: list[Member], files: FileReader) -> Member:
    require_known(record, _MEMBER_KEYS.split(), "member key")
    require_known([record["kind"]], ("network", "linear"), "kind of member")
    require_known(architecture := record["architecture"], Architecture.__annotations__, "architecture key")
    settings, definition = _settings(record["settings"]), files.content(record["tokenizer"]).decode()
    truncation, paired = Truncation.of(settings), "paired" in architecture
    tokenizer: Tokenizer | NgramHasher
    if record["kind"] == "linear":
        tokenizer = NgramHasher.from_definition(definition, truncation, paired)
    else:
        tokenizer = Tokenizer(definition, truncation, paired, record["pad_id"], architecture.get("padded_length", 1))
        tokenizer = tokenizer.with_pooling(WindowPooling.of(architecture))
    weights = files.arrays(record["weights"])
    weights |= {name: earlier[number].weights[key] for name, (number, key) in record["shared_weights"].items()}
    graph = record["graph"] and files.content(record["graph"])
    prototypes = record["prototypes"] and Prototypes(**files.arrays(record["prototypes"]))
    summary = record["summary"] and files.arrays(record["summary"])
    return Member(settings, tokenizer, weights, architecture, graph, prototypes, summary)


def _head_record(head: Head, files: FileWriter) -> Record:
    return {
        "target": head.target,
        "labels": {"kind": head.space.kind, **to_record(head.space, files)},
        "stages": [{"kind": stage.kind, **to_record(stage, files)} for stage in head.stages],
        "decision": {"pick": head.decision.pick, **to_record(head.decision, files, exclude={"space"})},
        "goals": asdict(head.goals),
        "calibration": head.calibration and asdict(head.calibration),
        "validation": head.validation,
        "precision_curve": head.precision_curve and files.store_arrays("claims", vars(head.precision_curve)),
        "baseline": head.baseline and files.store_arrays("baseline", vars(head.baseline)),
    }


def _head(record: Record, files: FileReader) -> Head:
    def part(kinds: dict[str, Any], stored: Record, key: str, what: str, **more: object) -> Any:
        require_known([stored[key]], kinds, what)
        return from_record(kinds[stored[key]], {name: stored[name] for name in stored if name != key} | more, files)

    require_known(record, ["labels", *(field.name for field in fields(Head))], "head key")
    space = part({kind.kind: kind for kind in KINDS}, record["labels"], "kind", "kind of label")
    decision = KINDS[type(space)]
    head = Head(
        stages=[part({kind.kind: kind for kind in STAGES}, stage, "kind", "stage") for stage in record["stages"]],
        decision=part({decision.pick: decision}, record["decision"], "pick", "decision", space=space),
        goals=from_record(RuleGoals, record["goals"], files),
        calibration=record["calibration"] and from_record(Calibration, record["calibration"], files),
        validation=record["validation"],
        precision_curve=record["precision_curve"] and PrecisionCurve(**files.arrays(record["precision_curve"])),
        baseline=Baseline(**files.arrays(name)) if (name := record.get("baseline")) else None,
        target=record.get("target"),
    )
    if not (isinstance(head.stages[0], Blend) and head.stage(Activate)):
        raise ValueError("a head must start with a blend, and have an activation")
    return head


def _settings(stored: Record) -> Settings:
    require_known(stored, Settings.model_fields, "setting")
    return Settings(**with_paths(stored))
