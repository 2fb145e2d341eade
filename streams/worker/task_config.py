"""What a worker's tasks are built from, and a watcher that notices when it changes."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from aiokafka.errors import KafkaError

from streams.kafka.admin import TopicState
from streams.kafka.cluster import Cluster, Offsets
from streams.site.record import SiteRecord, describe_unmatched
from streams.site.topic import read_site

POLL_INTERVAL_S = 1
_POLL_TIMEOUT_S = 30
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskConfig:
    site: SiteRecord
    inputs: dict[str, TopicState]  # the topics of clicks

    def restart_reason(self, old: "TaskConfig") -> str | None:
        """Why tasks built from `old` must be built again, or None.

        A new model is usually no reason, because it reaches the match stage as a message.
        """
        if self.site.texts != old.site.texts:
            return "The site's settings have changed"
        if self.site.input_topic != old.site.input_topic:
            return "The site has another input topic"
        if self.site.keeps_trails != old.site.keeps_trails:
            return "The new model differs in whether it reads trails"
        for topic, state in self.inputs.items():
            if state != old.inputs[topic]:
                return f"{topic} has new partitions"
        return None


class TaskConfigWatcher:
    """Polls Kafka for the site's record and its input topics. `config` is None until both exist."""

    def __init__(self, cluster: Cluster) -> None:
        self.config: TaskConfig | None = None
        self.missing: list[str] = []  # inputs that are gone, perhaps to be created again
        self._cluster = cluster
        self._site: SiteRecord | None = None
        self._site_ends: Offsets = {}

    async def follow(self) -> None:
        """Keep `config` and `missing` current, until cancelled."""
        while True:
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self._poll(), _POLL_TIMEOUT_S)
            await asyncio.sleep(POLL_INTERVAL_S if self.config else 0.1)

    async def current(self) -> TaskConfig:
        while self.config is None or self.missing:
            await asyncio.sleep(0.05)
        return self.config

    async def until_outdated(self, config: TaskConfig) -> None:
        while not (reason := (await self.current()).restart_reason(config)):
            await asyncio.sleep(0.1)
        _log.info("%s, so the tasks start again.", reason)

    async def _poll(self) -> None:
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
            self.config = TaskConfig(self._site, inputs)
