"""What all of a site's workers run by: its settings and its model. Kafka holds it, and only commands change it."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from stitch_core.browsing.reader import Browsing
from stitch_core.decode.field_map import NOWHERE
from stitch_core.errors import StitchError
from stitch_core.model.model import LOGINS_ONLY, Model, decode_model
from stitch_core.settings import Settings
from streams.kafka.topics import Topics

Texts = Mapping[str, str]  # settings by name, each as its flag would carry it
# These name files on a worker's own machine. Every other setting is the site's.
LOCAL = ("geoip", "predicates")
# A profile takes these in at its visitor's first click, so a change would pass over everyone who is known.
_FIXED = ("assume-consent",)
_DECLARED: dict[str, Field[Any]] = {declared.metadata["name"]: declared for declared in fields(Settings)}
_DEFAULTS = {
    name: declared.metadata["default"]
    for name, declared in _DECLARED.items()
    if name not in LOCAL and "default" in declared.metadata  # a secret has none, and is never stored
}


class Difference(NamedTuple):
    name: str
    stored: str
    given: str


@dataclass(frozen=True)
class Site:
    stored_settings: dict[str, str]
    model_text: str
    paused_text: str = ""  # while the model guesses nothing, the last one that did
    matched_consent: tuple[str, ...] = ()  # the paths of --map at which a record has had its consent
    input_topic: str = ""  # the site's own topic of clicks, if it has one

    @classmethod
    def new(cls, given: Texts, model_text: str, input_topic: str = "") -> "Site":
        """Defaults are stored too, so that a release with other defaults changes no site."""
        return cls({}, model_text, input_topic=input_topic).with_settings(given)

    @property
    def texts(self) -> dict[str, str]:
        return _DEFAULTS | self.stored_settings

    @cached_property
    def model(self) -> Model:
        return decode_model(self.model_text.encode(), "the site's model")

    @property
    def unmatched_consent(self) -> tuple[str, ...]:
        """The paths of `--map consent=`, until a record has a value there. A wrong one would make everyone consent."""
        paths = consent_paths(_parsed("map", self.texts["map"]))
        return () if paths == self.matched_consent else paths

    @property
    def in_force(self) -> Model:
        return LOGINS_ONLY if self.unmatched_consent else self.model

    @property
    def text_in_force(self) -> str:
        return LOGINS_ONLY.encode().decode() if self.unmatched_consent else self.model_text

    @cached_property
    def browsing(self) -> Browsing | None:
        """Profiles go on reading trails through a spell of logins-only, so that the way back finds them whole."""
        paused = decode_model(self.paused_text.encode(), "the last model") if self.paused_text else LOGINS_ONLY
        return self.model.browsing or paused.browsing

    def settings(self, given: Texts) -> Settings:
        """The site's, and those of `given` that are a worker's own."""
        texts = {**given, **self.texts}
        return Settings(**{_DECLARED[name].name: _parsed(name, texts[name]) for name in texts if name in _DECLARED})

    def differences(self, given: Texts) -> list[Difference]:
        """A setting that is not given differs from nothing."""
        return [
            Difference(name, self.texts[name], text)
            for name, text in given.items()
            if name in _DEFAULTS and _parsed(name, text) != _parsed(name, self.texts[name])
        ]

    def topics(self, prefix: str) -> Topics:
        return Topics(prefix, self.input_topic)

    def input_difference(self, given: Topics) -> Difference | None:
        stored = self.topics(given.prefix).input("decode")
        return Difference("input-topic", stored, given.own_input) if given.own_input not in ("", stored) else None

    def check_changeable(self, given: Texts) -> None:
        for name, stored, own in self.differences(given):
            if name in _FIXED:
                raise StitchError(
                    f"--{name} is {own!r}, but this site runs with {stored!r}, and a change would not reach the "
                    "visitors that it knows. Leave it unset, or rebuild: start workers with it under a new --prefix, "
                    "and `stitch publish` the history there."
                )

    def check(self, given: Texts, topics: Topics | None = None) -> None:
        """Refuse a worker whose settings or input topic are not the site's."""
        self.check_changeable(given)
        other_input = self.input_difference(topics) if topics else None
        for name, stored, own in [other_input] if other_input else self.differences(given):
            raise StitchError(
                f"--{name} is {own!r}, but this site runs with {stored!r}. Leave it unset, or change the site's with "
                f"`stitch settings --{name} {shlex.quote(own)}`."
            )

    def with_settings(self, given: Texts) -> "Site":
        site = replace(self, stored_settings=self.texts | {name: given[name] for name in given if name in _DEFAULTS})
        site.settings({})  # which refuses settings that do not go together
        return site

    def with_input(self, given: Topics) -> "Site":
        if not self.input_difference(given):
            return self
        return replace(self, input_topic="" if given.own_input == given.clicks.name else given.own_input)

    def with_consent_at(self, paths: tuple[str, ...]) -> "Site":
        return replace(self, matched_consent=paths) if paths and paths == self.unmatched_consent else self

    def with_model(self, model: Model) -> "Site":
        last_to_guess = self.model_text if self.model.rules.evidence else self.paused_text
        paused_text = "" if model.rules.evidence else last_to_guess
        return replace(self, model_text=model.encode().decode(), paused_text=paused_text)


def consent_paths(field_map: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    return tuple(path for name, path in field_map if name == "consent" and path != NOWHERE)


def describe_unmatched(site: Site) -> str:
    return (
        f"No record has had a value at --map consent={site.unmatched_consent[0]} yet, so nothing is guessed until one "
        "has. If the path is wrong, change it with `stitch settings --map`."
    )


def _parsed(name: str, text: str) -> Any:
    return _DECLARED[name].metadata["parse"](text)
