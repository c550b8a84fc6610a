import pytest

TINY = ["--pretrained", "scratch", "--set", "hidden_dim=8", "--set", "layers=1", "--epochs", "1"]


@pytest.mark.slow
def test_pretrain_writes_an_encoder_that_nothing_else_may_replace(textclf_command, refusal):
    run, folder = textclf_command, textclf_command.folder
    (folder / "phrases.txt").write_text("酸菜鱼\n", encoding="utf-8")
    result = run("pretrain", "data.csv", "--out", "encoder", "--phrases", "phrases.txt", *TINY)
    assert "Saved the encoder to encoder" in result.stdout
    assert "--model ernie --pretrained encoder" in result.stderr
    assert "酸菜鱼\tlisted" in (folder / "encoder/phrases.tsv").read_text(encoding="utf-8")
    assert run.json("pretrain", "--resume", "--out", "encoder")["stop_reason"] == "fixed_steps"
    for arguments, message in (
        (["pretrain", "data.csv", "--out", "encoder", *TINY], "--overwrite"),
        (["pretrain", "data.csv", "--out", "encoder", "--pretrained", "encoder", "--overwrite"], "would be lost"),
        (["train", "data.csv", "--out", "encoder", "--overwrite"], "written by textclf pretrain"),
        (["predict", "encoder", "--text", "soup"], "not yet a classifier"),
    ):
        assert message in refusal(*arguments)
