import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgm_mouth.spoken import SpokenForm, normalize

FRAGMENTS = [
    *" \n\r\t*_`#|[]()<>.,!?:;-$%&@/0179",
    *[
        "word",
        "The",
        "Dr.",
        "million",
        "p.m.",
        "2026",
        "</think>",
        "<think>",
        "<a ",
        "](x.y ",
        "http://",
        "😀",
        "\u200b",
    ],
    *["今天", "年", "。", "，", "”", "一二三四五六七八九十" * 2, "abcdefghijklmnopqrstuvwxyz", "```", "\n\n", "\n- "],
]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("## Plan\nIt is **very** _easy_", "Plan. It is very easy."),
        ("Buy:\n- milk\n* two eggs\n\nDone", "Buy: milk. two eggs. Done."),
        ("1. Mix\n2. Bake", "one. Mix. two. Bake."),
        ('See [the guide](https://a.org/x_(y) "A title") or `make`.', "See the guide or make."),
        ('A <a href="x y">link</a> &amp; more<br>', "A link and more."),
        ("| Town | Size |\n|---|---|\n| Rye | 3 |", "Town Size. Rye three."),
        ("```python\nrun it\n```\nThen rest.", "run it. Then rest."),
        ("<think>Hmm, 5.</think>Yes.", "Yes."),
        ("> quoted and\n> wrapped", "quoted and wrapped."),
        ("\ufeffa wind-\r\ning ro\u00adad\r\n\r\nNext", "a winding road. Next."),
        ("\x1b[32m# Load\x1b[0m\n5㎏", "Load. five kg."),
        ("-" * 60 + "Original message-----\n\nWait -- no", "Original message. Wait -- no."),
        ("If a<b and c>d, 2**8 is not 2 * 8.", "If a<b and c>d, two^eight is not two times eight."),
        ("It is $5-10, or $2-3 million.", "It is five to ten dollars, or two to three million dollars."),
        ("Nice 🎉 job", "Nice job."),
        ("stop <|im_end|> here", "stop im end here."),
        ("If a < b and c > d, stop.", "If a < b and c > d, stop."),
        (
            "1,204,000 or 3.14 or -5 or 007",
            "one million two hundred and four thousand or three point one four or minus five or zero zero seven.",
        ),
        (
            "$1, $0.05, £2.50 and $4.7 billion",
            "one dollar, five cents, two pounds and fifty pence and four point seven billion dollars.",
        ),
        ("12.5% on the 21st", "twelve point five percent on the twenty-first."),
        (
            "On May 3, 1850, 1850 men left.",
            "On May third, eighteen fifty, one thousand eight hundred and fifty men left.",
        ),
        ("In 1999-2004 and the 1980s", "In nineteen ninety-nine to two thousand and four and the nineteen eighties."),
        ("At 9:05 or 7:00 p.m. for 10-15 min", "At nine oh five or seven p.m. for ten to fifteen min."),
        ("So 9-4=5 in v1.2.3", "So nine minus four equals five in v one point two point three."),
        ("Call 555-0132", "Call five five five, zero one three two."),
        ("Mail jo@example.org.", "Mail jo at example dot org."),
        ("2026年3月，2个人花了¥35，涨了5%", "二零二六年三月，两个人花了三十五元，涨了百分之五。"),
        ("共有 120 人", "共有一百二十人。"),
        ("I said no. Then I sat; it's well-known.", "I said no. Then I sat; it's well-known."),
        ("* * *", ""),
    ],
)
def test_spoken_form(written, spoken):
    assert normalize(written) == spoken


def test_sentence_ends():
    spans = SpokenForm().feed('Mr. J. Fox left the U.S. today. "Why?" she asked. It was 1999. 好。Done', last=True)
    assert [span.text.strip() for span in spans if span.ends_sentence] == [
        "today.",
        "asked.",
        "nineteen ninety-nine.",
        "好。",
        ".",
    ]


def test_only_an_unfinished_word_is_held_back():
    assert [span.text for span in SpokenForm().feed("Hello there, my fri")] == ["Hello", " there,", " my"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_deltas_never_change_the_result(text):
    form = SpokenForm()
    by_letter = [span for letter in text for span in form.feed(letter)] + form.feed("", last=True)
    assert by_letter == SpokenForm().feed(text, last=True)
    assert not re.search("[0-9]", normalize(text))


@given(st.text(max_size=80))
def test_any_text_gives_spans_that_hold_something(text):
    assert all(span.text.strip() for span in SpokenForm().feed(text, last=True))


@given(
    st.lists(
        st.tuples(
            st.from_regex(r"[a-zé]{1,9}", fullmatch=True),
            st.sampled_from(["{} ", "**{}** ", "{}.\n", "\n# {}\n", "[{}](a.b) ", "({}), "]),
        )
    )
)
def test_no_word_is_lost(marked):
    text = "".join(mark.format(word) for word, mark in marked)
    assert re.findall(r"\w+", normalize(text)) == [word for word, _ in marked]
