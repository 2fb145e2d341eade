"""The models of Kim et al. (2017), tables 1 and 2. Their weights are where learning starts."""

from stitch_core.model.rule_text import parse_rules
from stitch_core.model.rules import GEO_VARIANTS, Rules

_IP = "IP(V1, I1) & IP(V2, I2)"
_UA = "UA(V1, U1) & UA(V2, U2)"
_LOC = "Loc(V1, L1) & Loc(V2, L2)"
_SAME_IP = f"{_IP} & SimIP(I1, I2)"
_CLOSE_UA = f"{_LOC} & {_UA} & CloseLocUA(L1, L2, U1, U2)"


def _preset(*bodies: str, geo: str = "core") -> Rules:
    lines = [f"1: {body} -> SameUser(V1, V2) ^2" for body in bodies]
    return parse_rules("\n".join([*lines, "0.1: !SameUser(V1, V2) ^2", f"geo = {geo}"]), "a preset")


PRESETS = {
    "ip": _preset(_SAME_IP),
    "ua": _preset(f"{_UA} & SimUA(U1, U2)"),
    "ip-ua": _preset(f"{_IP} & {_UA} & SimIPUA(I1, I2, U1, U2)"),
    **{f"geo-{geo}": _preset(f"{_LOC} & Close(L1, L2)", geo=geo) for geo in GEO_VARIANTS},
    **{f"geo-{geo}-ua": _preset(_CLOSE_UA, geo=geo) for geo in GEO_VARIANTS},
    **{f"ip+geo-{geo}-ua": _preset(_SAME_IP, _CLOSE_UA, geo=geo) for geo in GEO_VARIANTS},
}
