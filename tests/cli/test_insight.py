import csv
import json

import pytest


@pytest.mark.slow
def test_changed_labels_are_ranked_first_with_their_lines_and_the_file_stays(textclf_command, rows, write_csv):
    texts, labels = rows(150)
    texts[9], labels[9], labels[100] = "=1+1 tasty soup", "tech", "food"
    path = write_csv(textclf_command.folder / "noisy.csv", [*texts, "alone"], [*labels, "rare"])
    before = path.read_bytes()
    result = textclf_command.json("inspect", "noisy.csv", "--find-label-errors", "--out", "errors.csv")
    found = [(item["line"], item["label"], item["suggested"]) for item in result["label_errors"][:2]]
    assert sorted(found) == [(11, "tech", "food"), (102, "food", "sport")]
    assert "labels_not_checked" in [warning["code"] for warning in result["warnings"]]
    with (textclf_command.folder / "errors.csv").open(encoding="utf-8-sig") as file:
        assert "'=1+1 tasty soup" in [row["text"] for row in csv.DictReader(file)]
    refused = textclf_command("inspect", "noisy.csv", "--find-label-errors", "--out", "noisy.csv", status=2)
    assert "would be lost" in refused.stderr and path.read_bytes() == before


@pytest.mark.slow
def test_a_missing_label_of_a_multi_label_row_is_suggested(textclf_command, rows, write_csv):
    texts, labels = rows(150)
    cells = [label if number == 30 else f"{label};any" for number, label in enumerate(labels)]
    write_csv(textclf_command.folder / "tags.csv", texts, cells)
    result = textclf_command("inspect", "tags.csv", "--find-label-errors", "--label-separator", ";")
    assert "any, food" in next(line for line in result.stdout.splitlines() if line.lstrip().startswith("32 "))


@pytest.mark.slow
def test_explanations_come_as_offsets_and_the_stored_report_has_the_curves(textclf_command, model_folder):
    record = json.loads(textclf_command("predict", model_folder, "--text", "the soup", "--explain").stdout)
    assert [(span["start"], span["end"]) for span in record["spans"]] == [(0, 3), (4, 8)]
    textclf_command("evaluate", model_folder, "--report", "report.html")
    page = (textclf_command.folder / "report.html").read_text(encoding="utf-8")
    assert "kept: epoch" in page and "These are the validation rows" in page and "Confusion matrix" in page
