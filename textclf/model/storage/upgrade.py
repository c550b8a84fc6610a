"""Rewrites the manifest of an earlier format as today's. Its files stay as they are."""

import json
from dataclasses import asdict

from textclf.model.abstention import PrecisionCurve
from textclf.model.parts import FileReader
from textclf.model.storage.manifest import Record
from textclf.settings import Settings

_PICKS = {"single_label": "argmax", "multi_label": "thresholds", "ordered": "median", "hierarchy": "path"}


def upgraded(manifest: Record, files: FileReader) -> Record:
    """A key that no release wrote is kept, so that opening the model refuses it."""
    return _from_format_2(dict(manifest), files) if manifest["format_version"] < 3 else manifest


def _from_format_2(old: Record, files: FileReader) -> Record:
    """Format 1 is format 2 without some keys and settings."""
    absent: Record = {"shared_weights": {}, "prototypes": None, "summary": None}
    members = [absent | _with_all_settings(item) for item in old.pop("members")]
    head = _head(old, [member.pop("share") for member in members], files)
    probes = {"texts": old.pop("probe_texts"), "probabilities": old.pop("probes"), "versions": old.pop("versions")}
    return {**_with_all_settings(old), "members": members, "heads": [head], "probes": probes}


def _with_all_settings(record: Record) -> Record:
    return {**record, "settings": Settings.missing_from(record["settings"]) | record["settings"]}


def _head(old: Record, shares: list[float], files: FileReader) -> Record:
    """Takes what belongs to the head out of `old`."""
    task, recalibration, goals = dict(old.pop("task")), old.pop("recalibration", None), old.pop("targets", {})
    trained = recalibration["trained_task"] if recalibration else task
    blend = {"kind": "blend", "shares": shares, "bias": old.pop("bias") or [0.0] * len(trained["classes"])}
    if cascade := dict(old.pop("cascade", None) or {}):
        thresholds = trained["thresholds"] or ([0.5] * len(blend["bias"]) if task["name"] == "multi_label" else None)
        blend["cascade"] = {"min_margin": cascade.pop("min_sureness"), "thresholds": thresholds, **cascade}
    stages = [blend]
    if columns := old.pop("columns", None):
        stages.append({"kind": "columns", **json.loads(files.content(columns["model"])), "table": columns["table"]})
    if recalibration:
        stages.append({"kind": "rescale", "scale": recalibration["scale"], "bias": recalibration["bias"]})
    stages.append({"kind": "activate", "function": "sigmoid" if task["name"] == "multi_label" else "softmax"})
    if words := old.pop("words"):
        stages.append({"kind": "novelty", "words": words})
    has_fallback = goals.get("fallback") is not None
    stages.append(
        {"kind": "fallback", "weights": recalibration["fallback_weights"]} if has_fallback else {"kind": "doubt"}
    )

    decision, curve, validation = _decision(task), old.pop("claims"), old.pop("validation")
    if goals.get("min_precision") and not has_fallback:
        decision["abstention"] = asdict(PrecisionCurve(**files.arrays(curve)).abstention(goals["min_precision"]))
    if "abstention" in decision or task["name"] == "ordered":
        task["released_arrays"] = True
    return {
        "labels": {"kind": task.pop("name"), **task},
        "stages": stages,
        "decision": decision,
        "goals": goals,
        "calibration": recalibration and {"command": "calibrate", "rows": validation["rows"], "date": None},
        "validation": validation,
        "precision_curve": curve,
    }


def _decision(task: Record) -> Record:
    """Takes what belongs to the decision out of `task`."""
    decision, thresholds = {"pick": _PICKS.get(task["name"])}, task.pop("thresholds")
    if rule := dict(task.pop("rule", None) or {}):
        return {**decision, "floors": rule.pop("withheld_below"), **rule}
    return {**decision, "thresholds": thresholds} if thresholds else decision
