from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from other_syntaxes import ROWS, SYNTAXES, written


@settings(max_examples=60, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(syntax=st.sampled_from(SYNTAXES), rows=ROWS, named=st.booleans())
def test_no_structured_file_yields_a_model(refusal, tmp_path, syntax, rows, named):
    path = tmp_path / f"rows{syntax[1] if named else '.txt'}"
    path.write_text(written(syntax, rows), encoding="utf-8")
    assert "this is" in refusal("inspect", path)
    assert "this is" in refusal("train", path, "--model", "ngram", "--out", "model")
    assert not (tmp_path / "model").exists()
