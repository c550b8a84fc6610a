"""Spellings that a script's writers take as the same word are one word to every model and export."""

import unicodedata

import numpy as np
import pytest

import textclf
from textclf import recipe
from textclf.text.fitting import fit_definition
from textclf.text.normalizer import choose_rules, normalizer
from textclf.text.tokenizer import Tokenizer
from textclf.text.tokenizer_json import compiled
from textclf.text.truncation import Truncation

from exports import export

SAME = {
    "Turkish": ("iyi kırık ışık çok", "İYİ KIRIK IŞIK ÇOK", "iyi kirik isik cok"),
    "German": ("schöne straße für", "SCHÖNE STRASSE FÜR", "schoene strasse fuer"),
    "French": ("l’état à cœur", "L'ETAT A COEUR"),
    "Spanish": ("está aquí", "ESTA AQUI", unicodedata.normalize("NFD", "está aquí")),
    "Romanian": ("și țară", "şi ţară"),
    "Hausa": ("ɗan ƙasa", "dan kasa"),
    "Vietnamese": ("hòa thủy được", "hoà thuỷ được", "HÒA THỦY ĐƯỢC"),
    "Greek": ("καλός καφές", "ΚΑΛΟΣ ΚΑΦΕΣ"),
    "Russian": ("ещё всё хорошо́", "еще все хорошо"),
    "Arabic": ("أحب المدرسة على ٣", "احب المدرسه علي 3", "أُحِبُّ المـــدرسة على ۳"),
    "Persian": ("او می\u200cرود کتاب\u200cها یک", "او مي رود كتاب ها يك", "او میرود کتابها یک"),
    "Urdu": ("یہ ہے", "يه هے"),
    "Hebrew": ("שלום", "שָׁלוֹם"),
    "Hindi": ("हिन्दी ज़रूर हूँ ५", "हिंदी जरूर हूं 5", "हिंदी \u095bरूर हूँ ५"),
    "Bengali": ("হঠাৎ ১", "হঠাত্\u200d 1"),
    "Punjabi": ("ਜ਼ਰੂਰ ਪੰਜਾਬ", "ਜਰੂਰ ਪਂਜਾਬ"),
    "Gujarati": ("સુન્દર ૧", "સુંદર 1"),
    "Tamil": ("ஸ்ரீ", "ஶ்ரீ"),
    "Telugu": ("బ్యాంక్\u200cలో ౧", "బ్యాంక్లో 1"),
    "Kannada": ("ಜ಼ರಾ ೧", "ಜರಾ 1"),
    "Malayalam": ("അവൻ", "അവന്\u200d"),
    "Thai": ("น้ำ แดง ๑", "น\u0e4d\u0e49า เเดง 1"),
    "Amharic": ("ሰላም ጸሀይ", "ሠላም ፀሐይ"),
    "Chinese": ("这里的面条很好吃，头发", "這裡的麵條很好吃,頭髮"),
    "Japanese": ("ねこがバスに", "ネコがﾊﾞｽに"),
    "Korean": ("한국어", unicodedata.normalize("NFD", "한국어")),
}
DIFFERENT = [("được bán", "được bạn"), ("мой", "мои"), ("かき", "がき"), ("कल", "काल"), ("blue", "blu"), ("ไม่", "ไม้")]


def rules_for(text, **settings):
    return choose_rules(recipe.resolve("cnn", settings), [text])


@pytest.mark.parametrize("language", SAME)
def test_variants_give_the_same_tokens_in_python_in_the_tokenizer_and_in_its_file(language):
    usual, *others = SAME[language]
    rules, truncation = rules_for(usual), Truncation(50)
    assert {normalizer(rules)(text) for text in others} == {normalizer(rules)(usual)}
    definition = fit_definition([usual], truncation, kind="auto", vocabulary_size=99, min_count=1, text_rules=rules)
    tokenizer, published = Tokenizer(definition, truncation), compiled(definition)
    ids = tokenizer.encode([usual]).ids.tolist()
    assert tokenizer.unknown_id not in ids
    for text in others:
        assert tokenizer.encode([text]).ids.tolist() == published.encode(text).ids == ids


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_different_words_stay_different(first, second):
    normalize = normalizer(rules_for(f"{first} {second}"))
    assert normalize(first) != normalize(second)


def test_the_guess_about_accents_can_be_overruled():
    assert normalizer(rules_for("está", fold_accents=False))("está") == "está"
    assert normalizer(rules_for("được", fold_accents=True))("được") == "duoc"
    assert normalizer(rules_for("İYİ", fold_spellings=False))("KIRIK kırık") == "kirik kırık"


@pytest.mark.stress
def test_a_blend_and_its_saved_model_score_variants_alike(small, tmp_path):
    languages = [language for language in SAME if language != "Vietnamese"]
    texts = [f"{SAME[language][0]} {number}" for language in languages for number in range(4)]
    classifier = small("auto").fit(
        texts, np.repeat(languages, 4), validation_data=([f"{text}0" for text in texts[::4]], languages)
    )
    variants = [text for language in languages for text in SAME[language][1:]]
    usual = [SAME[language][0] for language in languages for _ in SAME[language][1:]]
    np.testing.assert_allclose(classifier.predict_proba(variants), classifier.predict_proba(usual), atol=1e-6)
    classifier.save(tmp_path / "model")
    assert export(tmp_path / "model", "savedmodel", tmp_path / "saved", variants).largest_gap < 1e-5


@pytest.mark.parametrize("model", ["ngram", "cnn"])
def test_letter_case_is_learned_where_it_decides_the_label(small, model, tmp_path):
    calm = [f"bring the {thing} {place}" for thing in "abcdefghijklmnopqrst" for place in ("here", "back", "now")]
    texts, labels = [*calm, *map(str.upper, calm)], ["calm"] * 60 + ["shouted"] * 60
    classifier = small(model).fit(texts, labels)
    assert {item.code for item in classifier.warnings_} - {"only_repeats"} == {"case_matters"}
    classifier.save(tmp_path / "model")
    assert textclf.Predictor(tmp_path / "model").predict(["BRING IT BACK", "bring it back"]).tolist() == labels[::-60]
