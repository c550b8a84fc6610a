import re
from pathlib import Path

from textclf.devices import gpu_errors

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert names["classifier"].predict(names["texts"]).tolist() == names["labels"]
    assert len(names["model"].history.epoch) == 3


def test_every_known_gpu_error_can_be_found_on_the_troubleshooting_page():
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    assert [text for text in (*gpu_errors.BACKEND_MESSAGES, *gpu_errors.MEMORY_MESSAGES) if text not in page] == []


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
