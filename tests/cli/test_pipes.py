import json
import subprocess

import pytest


@pytest.mark.parametrize(
    ("header", "line"),
    [("", "{}\n"), ("", '{{"text": "{}"}}\n'), ("id,text\n", '7,"{}"\n')],
    ids=["lines", "jsonl", "csv"],
)
def test_each_line_of_a_pipe_is_answered_before_the_next_is_sent(textclf_command, model_folder, header, line):
    process = textclf_command.start("predict", model_folder, "-")
    process.stdin.write(header)
    for text, label in (("tasty soup", "food"), ("goal, coach", "sport"), ("wifi laptop", "tech")):
        process.stdin.write(line.format(text))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["label"] == label
    assert "3 rows" in textclf_command.finish(process, 0).stderr


def test_a_closed_pipe_ends_predict_quietly(textclf_command, model_folder):
    (textclf_command.folder / "many.txt").write_text("tasty soup for dinner\n" * 100_000)
    process = textclf_command.start("predict", model_folder, "many.txt", stdin=subprocess.DEVNULL)
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == ""
    process.wait()


def test_export_says_what_it_compared(textclf_command, model_folder):
    result = textclf_command("export", model_folder, "--to", "int8", "--out", "small", "--check", "data.csv")
    assert "On 200 texts" in result.stdout and "alone and in a batch" in result.stdout
    assert json.loads(textclf_command("predict", "small", "--text", "tasty soup").stdout)["label"] == "food"
