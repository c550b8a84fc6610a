from textclf_cli.display.predictions import show_predictions


def test_the_table_says_why_an_answer_is_not_the_likeliest_label(capsys):
    plain = {"label": "food", "score": 0.9}
    show_predictions(["soup", "violin"], [plain, {"label": "other", "score": 0.14, "reason": "fallback"}])
    *_, first, second = capsys.readouterr().out.splitlines()
    assert first.split() == ["soup", "food", "90.0%"] and "the fallback" in second
    show_predictions(["soup"], [plain])
    assert "Why" not in capsys.readouterr().out
