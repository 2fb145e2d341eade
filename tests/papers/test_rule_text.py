import numpy as np
import pytest

from stitch_core.errors import StitchError
from stitch_core.model.presets import PRESETS
from stitch_core.model.rule_text import format_rules, parse_rules
from stitch_core.model.rules import PREDICATE_SCALE, PREDICATES, Literal, Rule, ground
from stitch_core.model.truth import unaided_truth
from streams.models.files import load_model
from tests.support.manual import examples

IP_RULE = "SimIP(A, B) -> SameUser(A, B)"


def truth(text, **values):
    rules = parse_rules(text, "test")
    predicates = np.array([[round(values.get(name, 0) * PREDICATE_SCALE) for name in PREDICATES]], np.uint16)
    return unaided_truth(ground(rules, predicates), rules.prior)[0]


@pytest.mark.parametrize(
    "text",
    [
        IP_RULE,
        "IP(V1,I1) & IP(V2,I2) & SimIP(I1,I2) -> SameUser(V1,V2)",
        "VisitorIP(V1, I1) ∧ VisitorIP(V2, I2) ∧ SimIP(I1, I2) ⇒ SameUser(V1, V2)",
        "\r\n 1.0: SimIP(B, A) && (A != B) >> SameUser(A, B) ^1 // as PSL has it\r\n",
    ],
)
def test_spellings_of_one_rule(text):
    assert parse_rules(text, "test").evidence == (Rule(1.0, (Literal("SimIP"),), squared=False),)


def test_rules_mean_what_lukasiewicz_logic_says():
    prior = "\n1: !SameUser(A, B) ^2"
    both = "3: SimIP(A, B) & !SimUA(A, B) -> SameUser(A, B) ^2" + prior
    assert truth(both, SimIP=0.9, SimUA=0.3) == pytest.approx(3 / 4 * (0.9 + 0.7 - 1))
    assert truth("3: SimIPUA(A, B) -> SameUser(A, B) ^2" + prior, SimIP=0.5, SimUA=0.8) == pytest.approx(3 / 4 * 0.4)
    assert truth(f"3: {IP_RULE}" + prior, SimIP=0.9) == pytest.approx(0.9)
    assert truth(f"3: {IP_RULE}\n4: !SameUser(A, B)", SimIP=0.9) == 0
    assert truth(f"3: {IP_RULE}\n4: SimUA(A, B) -> !SameUser(A, B)", SimIP=0.9, SimUA=0.8) == pytest.approx(0.2)


def test_printed_rules_parse_back():
    written = [parse_rules(text, "the manual", ["SimLog"]) for text in examples("rules")]
    linear = parse_rules(
        f"{IP_RULE}\n2: !SameUser(A,B)\nSameUser(A,B) & SameUser(B,C) -> SameUser(A,C)\npartners=0", ""
    )
    assert (linear.transitivity, linear.transitivity_squared, linear.partners) == (1, False, 0)
    for rules in (*PRESETS.values(), *written, linear, load_model("default").rules):
        assert parse_rules(format_rules(rules), "printed", ["SimLog"]) == rules


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("SimIp(A, B) -> SameUser(A, B)", "Did you mean SimIP?"),
        ("SimLog(A, B) -> SameUser(A, B)", "--predicates SimLog="),
        (f"-1: {IP_RULE}", "the weight is '-1'"),
        (f"nan: {IP_RULE}", "the weight is 'nan'"),
        (f"1e999: {IP_RULE}", "the weight is '1e999'"),
        (f"{IP_RULE} ^3", "'^3'"),
        (f"{IP_RULE} .", "hard rule"),
        (f"{IP_RULE} -> SameUser(A, B)", "several arrows"),
        (f"SimUA(A, B) | {IP_RULE}", "'or'"),
        (f"SimUA(A, B) {IP_RULE}", "where one atom should"),
        ("SimIP(A, B) & -> SameUser(A, B)", "nothing stands"),
        ("SimIP(A, B) -> SimUA(A, B)", "it concludes"),
        ("SimIP(A, A) -> SameUser(A, B)", "must compare A with B"),
        ("SimIP(A, C) -> SameUser(A, B)", "C, in SimIP"),
        ("UA(A, X) & UA(B, Y) & SimIP(X, Y) -> SameUser(A, B)", "the IP of each"),
        ("IP(A, X) & IP(B, X) -> SameUser(A, B)", "a new variable"),
        ("IP(A, X) & IP(B, Y) -> SameUser(A, B)", "nothing compares X"),
        ("SameUser(A, B) & SimIP(B, C) -> SameUser(A, C)", "only transitivity"),
        ("SameUser(A, B) & SameUser(C, D) -> SameUser(A, D)", "only transitivity"),
        ("SameUser(A, B)", "joins everyone"),
        ("2: !SameUser(A, B) ^2", "already gives 'prior'"),
        ("geo = middle", "geo is 'middle'"),
        ("k = 1", "no option"),
        ("P(A, B) & Q(A, B) & R(A, B) & S(A, B) -> SameUser(A, B)", "can use 3"),
    ],
)
def test_a_mistake_gets_its_file_line_and_cause(line, cause):
    with pytest.raises(StitchError, match=r"^my\.rules, line 4: ") as raised:
        parse_rules(f"# mine\n1: !SameUser(A, B) ^2\n\n{line}\n{IP_RULE}", "my.rules", ["P", "Q", "R", "S"])
    assert cause in str(raised.value)


def test_rules_that_link_nothing_are_refused():
    with pytest.raises(StitchError, match="no rule that could link"):
        parse_rules("!SameUser(A, B) ^2", "my.rules")
