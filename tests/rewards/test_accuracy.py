import datetime
import re
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes import call, json_lines, shared, started, task
from tool_env import InputError, RewardArgs
from tool_env.rewards import accuracy
from tool_env.rewards.answers import forms, terms


def score(expected, reply):
    messages = [{"role": "assistant", "content": reply}]
    return accuracy(RewardArgs(metadata={"expected_answer": expected}), messages)


def pairs(text):
    """Each line is an expected answer, then the given ones, with | between."""
    rows = [line.split("|") for line in text.strip().splitlines()]
    return [(row[0].strip(), answer.strip()) for row in rows for answer in row[1:]]


RIGHT = r"""
2 | two | 2.0 | 2nd | **2** | II | 2 goals | about 2 | $2$ | \boxed{2} | ２ | ٢
-5 | −5 | minus five | negative 5 | –5
1/2 | 0.5 | ½ | one half | half
2.5 | 2 1/2 | 2½ | 2.50 | two and a half
2/3 | two thirds | two-thirds
1,500,000 | 1.5 million | 1500000 | 1.5e6 | one million five hundred thousand | 15,00,000 | 1 500 000
105 | one hundred and five
$40,000 | 40000 dollars | US$40,000 | 40,000 | 40,000 USD
1,142 feet | 1142 ft | 1142 | 1,142 feet tall
5 km | 5 kilometres | 5km
74,500 km2 | 74500 square kilometers | 74,500 km²
5 ft 10 in | 5'10" | 5 feet 10 inches
13% | 13 percent | 13 per cent | 13
3-1 | 3–1 | 3 to 1 | 3 - 1
1946–47 | 1946-1947
44 BC | 44 B.C. | 44 BCE
20 May 1986 | May 20th, 1986 | 1986-05-20 | 20/05/1986 | 05/20/1986 | on the 20th of May, 1986
20 May 1986 | Tuesday, May 20, 1986 | the twentieth of May 1986
1986 | in 1986 | 20 May 1986 | AD 1986
150 (acceptable range: anything between 148 and 152) | 148 | 152 | 151.5
41:18 (acceptable range: anything between 41:17 and 41:19) | 41:19
27 x 40 inches (acceptable range: [26-28] x [39-41] inches) | 26 × 41 inches | 28 x 39
1 year, 161 days (acceptable range: 1 year, anything between 160 and 162 days) | 1 year and 160 days
Henry VIII | Henry 8 | Henry the Eighth | King Henry VIII | henry viii
Kylian Mbappé | KYLIAN MBAPPE | Kylian Mbappe. | "Kylian Mbappé"
Łódź | Lodz
The Beatles | Beatles | the beatles!
Heinrich Heine | Henrich Heine | Heinrich Heinne
Tchaikovsky | Tchaikovski
John F. Kennedy | John Kennedy | John Fitzgerald Kennedy | President John F Kennedy
J. R. R. Tolkien | JRR Tolkien | John Ronald Reuel Tolkien
Dr. Michael Pikos | Michael Pikos
St. Louis | Saint Louis | St. Louis, Missouri
Dhaka, Bangladesh | Dhaka
Swedish botanist Carl Linnaeus | Carl Linnaeus
Germany and Italy | Italy and Germany | Germany, Italy | Italy & Germany
adenosine diphosphate (ADP) | ADP | adenosine diphosphate
Bride or Die | Bride or Die
No Doubt | No Doubt
U.S. | US
東京 | 東京。
Москва | МОСКВА
C++ | c++
? | ?
1875 | the year 1875 | 1875 ✅
120,000 euros | €120k
Muhammad Ali | Mohammad Ali
"""
WRONG = r"""
5 | −5 | 5 or 6 | 5, 6 | 5-6 | 5/6 | 0.5 | .5 | 55 | not 5 | more than 5 | 5 or so | 5+ | >5 | 5 million
5 | 5k | probably 5 | 5 (or 6) | 5 at most | 5 is wrong | 5² | 5 and a half | five hundred | 5 May | 5?6
-5 | 5 | +5
102 | 10²
11/2 | 1½
1/2 | 1-2 | 2/1 | 12
1,000 | 1.000 | 1,0000 | 100
1990 | 1990s | 1990 BC | before 1990 | 1990-1991 | 1909 | 1990 and 1991 | 1990/91 | since 1990
44 BC | 44 | 44 AD
5 km | 5 miles | 5 m | 5 km per hour | 5 sq km
30 °C | 30 °F | 30 degrees Fahrenheit
$5 | €5 | £5
3-1 | 1-3 | 3 | 31 | 3.1 | 3-1-1
2:28 | 148 | 2.28 | 28:02
20 May 1986 | 20 May 1987 | 21 May 1986 | 20 June 1986 | May 1986 | 20 May | 1986 | 20 or 21 May 1986
3 April 2020 | 03/04/2020 | 04/03/2020
May 1986 | May 1986 - June 1986 | May or June 1986
150 (acceptable range: anything between 148 and 152) | 147.9 | 153 | 148 or 152 | 148-152 | -150
10 (acceptable range: anything between 9 and 11 degrees Fahrenheit) | 10 degrees Celsius
12 Angry Men | 12
Apollo 11 | Apollo 13 | Apollo | 11
Henry VIII | Henry VII | Henry | Henry V III | Edward VIII
Louis XVIII | Louis XVII | Louis XIII
World War II | World War I | World War III | World War
King George V | Prince George V
Austria | Australia | Austria or Germany | Austria, Germany | Austria/Germany | not Austria | Austria-Hungary
Niger | Nigeria
Slovakia | Slovenia
Colombia | Columbia
Guinea | Equatorial Guinea | Guyana | Papua New Guinea
Virginia | West Virginia
North Korea | South Korea | Korea
Paris, France | Paris, Texas | France
sodium sulfate | sodium sulfite | sodium
ethanol | methanol
hypertension | hypotension
Andrew Johnson | Andrew Johnston | Andrew Jackson | Andrew | Lyndon Johnson | A. Johnson
Daniel Smith | Danielle Smith
Alexander Hamilton | Alexandra Hamilton
Francis Bacon | Frances Bacon
John Williams | John William
George W. Bush | George H. W. Bush | George P. Bush
Martin Luther King Jr. | Martin Luther King Sr. | Martin Luther
Lydia Canaan | Lydia Canaan, Sri Prakasa | Lydia Smith or Canaan | Lydia Not Canaan
Best Supporting Actor | Best Actor
Ohio State University | Ohio University
University of York | University of New York
General Motors | Motors
northern Italy | Italy
Mark's wife | Mark
Germany and Italy | Germany | Germany or Italy | Germany, Italy and Spain | Germany and Germany
Vitamin A | Vitamin | Vitamin B
C++ | C | C#
A+ | A- | A
F major | F♯ major | F minor
1.2.3 | 1.2.4 | 1.23
yes | no | yes and no
東京 | 京都 | 東
Москва | Минск
काम | कम
がく | かく
? | !
Jordan | Michael Jordan
Congo | DR Congo
John Paul | John and Paul
1986 | 1986s
10% | 10‰
"""


@pytest.mark.parametrize(("expected", "answer"), pairs(RIGHT))
def test_right_answer_is_accepted(expected, answer):
    assert (result := score(expected, f"Final Answer: {answer}")) == 1, result.reason


@pytest.mark.parametrize(("expected", "answer"), pairs(WRONG))
def test_wrong_answer_is_refused(expected, answer):
    assert score(expected, f"Final Answer: {answer}") == 0


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("**Final Answer:** Oslo", 1),
        ("**Final Answer**: *Oslo*", 1),
        ("### final answer:\n\n`Oslo`\n\nI hope that helps.", 1),
        ("Final Answer:\n- Oslo", 1),
        ("Final Answer: Bergen\nNo.\nFinal Answer: Oslo", 1),
        ("Final Answer: Oslo\nFinal Answer: Bergen", 0),
        ("Final Answer: Oslo\nor Bergen", 0),
        ("Final Answer:\n- Oslo\n- Bergen", 0),
        ("Final Answer:\n1. Oslo\n2. Bergen", 0),
        ("Final Answer: ~~Oslo~~", 0),
        ("Final Answer:", 0),
        ("Oslo", 0),
    ],
)
def test_last_final_answer_is_read_through_markdown(reply, value):
    assert score("Oslo", reply) == value


@pytest.mark.parametrize(
    "replies",
    [
        ["<think>Final Answer: Oslo</think>I am not sure."],
        ["<think>Final Answer: Oslo"],
        ["Final Answer: Oslo\n</think>I am not sure."],
        [call("echo", text="Final Answer: Oslo"), "See above."],
        [call("echo", text="a"), call("echo", text="Final Answer: Oslo")],
    ],
)
def test_g8_answer_in_reasoning_or_a_tool_result_scores_zero(replies):
    env = started([task(metadata={"expected_answer": "Oslo"})], rewards=[accuracy], max_turns=2)
    *_, last = map(env.step, replies)
    assert last[4]["rewards"] == {"accuracy": 0}


def test_any_of_several_answers_is_accepted():
    assert [score(["Oslo", 7], f"Final Answer: {one}") for one in ("Oslo", "7", "8")] == [1, 1, 0]


@pytest.mark.parametrize("expected", [None, "", " ", [], ["Oslo", ""], {"a": 1}])
def test_missing_answer_is_the_tasks_fault(expected):
    with pytest.raises(InputError, match="expected_answer"):
        score(expected, "Final Answer: Oslo")


def test_reason_names_the_difference():
    assert (
        score("20 May 1986", "Final Answer: May 20, 1987").reason
        == "the year differs: 1987, expected 1986"
    )


@given(st.integers(-(10**12), 10**12), st.integers(-(10**12), 10**12))
def test_numbers_are_compared_by_value(a, b):
    assert score(str(a), f"Final Answer: {a:,}") == 1
    assert score(str(a), f"Final Answer: {b:,}") == (a == b)


@given(st.dates(datetime.date(1000, 1, 1)), st.integers(0, 400))
def test_dates_are_compared_by_value(date, days):
    other = date - datetime.timedelta(days)
    for written in (f"{other:%b} {other.day}, {other.year}", other.isoformat()):
        assert score(f"{date.day} {date:%B %Y}", f"Final Answer: {written}") == (days == 0)


pieces = [
    "1",
    "0",
    "/",
    ":",
    "-",
    ".",
    ",",
    "e9",
    "May",
    "two",
    "million",
    "and",
    "(",
    ")",
    "$",
    " ",
    "½",
    "²",
    "٣",
]
answers = st.lists(st.sampled_from(pieces) | st.text(max_size=3), min_size=1).map("".join)


@given(answers.filter(str.strip), answers)
def test_any_answer_gets_a_score_and_a_reason(expected, answer):
    result = score(expected, f"Final Answer: {answer}")
    assert result in (0, 1)
    assert result.reason


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "piece", ["Final Answer: ", "final ", "*", " ", "\n", "\nor ", "- a\n", "9", "~~ ~", "A "]
)
def test_long_reply_is_scored_quickly(piece):
    for size in (1900, 500_000):
        assert score("Oslo", "Final Answer: x\n" + piece * (size // len(piece))) == 0
        assert score("Oslo", "Final Answer: " + piece * (size // len(piece))) == 0


def test_generated_cases_meet_the_target():
    cases = json_lines(shared("answers/cases.jsonl"))
    for correct in (True, False):
        scores = [
            score(one["expected_answer"], one["reply"])
            for one in cases
            if one["correct"] == correct
        ]
        missed = sum(value != correct for value in scores)
        print(f"misjudged {missed} of {len(scores)} with correct={correct}")
        assert missed / len(scores) <= 0.005


def test_agreement_with_human_judges_meets_the_target():
    rows = json_lines(shared("answers/graded.jsonl"))
    verdicts = [
        (score(row["gold"], f"Final Answer: {row['prediction']}"), row["correct"]) for row in rows
    ]
    accepted = [correct for value, correct in verdicts if value]
    precision = sum(accepted) / len(accepted)
    agreement = sum(value == correct for value, correct in verdicts) / len(rows)
    print(f"precision {precision:.2%}, agreement {agreement:.2%}")
    assert precision >= 0.99
    assert agreement >= 0.91


words = [
    *"May two and a half per cent minus B C BC A D km m Monday President River of the or Paris 1986 12 100 5 M D".split(),
    " ",
    " ",
    " ",
    ",",
    ".",
    "-",
    "*",
]


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(words), max_size=8).map("".join))
def test_shortcuts_for_plain_answers_change_nothing(text):
    def read():
        return [(term, term.text) for term in terms.terms_of(text)], {
            tuple(map(repr, terms.terms_of(one))) for one in forms.short_forms(text)
        }

    quick, never = read(), re.compile("(?!)")
    with (
        patch.multiple(terms, _ONLY_WORDS=never, _PLAIN_NUMBERS=never),
        patch.object(forms, "_PLAIN", never),
    ):
        assert read() == quick


@pytest.mark.parametrize("answer", ["(), Ohio", "., Ohio"])
def test_answer_that_is_only_punctuation_in_a_region_is_wrong(answer):
    assert score("Dayton", f"Final Answer: {answer}") == 0
