"""What a worker's tasks are built from, and the watch for a change in it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from aiokafka.errors import KafkaError

from streams.kafka.admin import TopicState
from streams.kafka.cluster import Cluster, Offsets
from streams.site.record import Site, describe_unmatched
from streams.site.topic import read_site

POLL_INTERVAL_S = 1
_POLL_TIMEOUT_S = 30
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    site: Site
    inputs: dict[str, TopicState]  # the topics of clicks

    def what_outdates(self, old: "Plan") -> str | None:
        """Why tasks that were built from `old` must be built again. A model reaches match by itself."""
        if self.site.texts != old.site.texts:
            return "The site's settings have changed"
        if self.site.input_topic != old.site.input_topic:
            return "The site has another input topic"
        if self.site.browsing != old.site.browsing:
            return "The new model reads browsing in another way"
        for topic, state in self.inputs.items():
            if state != old.inputs[topic]:
                return f"{topic} has new partitions"
        return None


class PlanWatch:
    """`plan` is None until the site has a record and its inputs exist."""

    def __init__(self, cluster: Cluster) -> None:
        self.plan: Plan | None = None
        self.missing: list[str] = []  # inputs that are gone, perhaps to be created again
        self._cluster = cluster
        self._site: Site | None = None
        self._site_ends: Offsets = {}

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        while True:
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self._look(), _POLL_TIMEOUT_S)
            await asyncio.sleep(POLL_INTERVAL_S if self.plan else 0.1)

    async def current(self) -> Plan:
        while self.plan is None or self.missing:
            await asyncio.sleep(0.05)
        return self.plan

    async def until_outdated(self, plan: Plan) -> None:
        while not (reason := (await self.current()).what_outdates(plan)):
            await asyncio.sleep(0.1)
        _log.info("%s, so the tasks start again.", reason)

    async def _look(self) -> None:
        cluster = self._cluster
        if (ends := await cluster.ends(cluster.partitions(cluster.topics.site.name))) != self._site_ends:
            site = await read_site(cluster)
            if site and site.unmatched_consent:
                _log.warning("%s", describe_unmatched(site))
            elif site and (not self._site or site.text_in_force != self._site.text_in_force):
                _log.info("The model in force is %s.", site.in_force.fingerprint())
            self._site, self._site_ends = site, ends
        topics = self._site.topics(cluster.topics.prefix) if self._site else cluster.topics
        inputs = await cluster.topic_states(topics.click_inputs)
        self.missing = [topic for topic in topics.click_inputs if topic not in inputs]
        if self._site and not self.missing:
            self.plan = Plan(self._site, inputs)
